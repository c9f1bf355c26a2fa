//! The flags that become boot options.

use clap::Args;
use firstlight_protocol::options::Setting;

use super::test_glob;

#[derive(Args)]
#[command(next_help_heading = "Choosing tests")]
pub struct Choosing {
    /// Run only these tests, and those that they need
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    pub only: Vec<String>,
    /// Do not run these tests, nor those that need them
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    pub skip: Vec<String>,
    /// Run these tests although something that they need failed
    #[arg(long, value_name = "GLOB", value_delimiter = ',', value_parser = test_glob)]
    pub force: Vec<String>,
    /// Run the long form of each test
    #[arg(long)]
    pub full: bool,
}

impl Choosing {
    /// The boot options that make the same choice.
    pub fn settings(&self) -> impl Iterator<Item = Setting<'_>> {
        let only = self.only.iter().map(|glob| Setting::Only(glob));
        let skip = self.skip.iter().map(|glob| Setting::Skip(glob));
        let force = self.force.iter().map(|glob| Setting::Force(glob));
        only.chain(skip).chain(force).chain(self.full.then_some(Setting::Full(true)))
    }
}
