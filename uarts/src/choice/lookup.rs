//! Finds a family of UARTs by a name or by a node.

use firstlight_platform::Device;

use crate::{FAMILIES, Family};

pub(crate) fn all() -> impl Iterator<Item = &'static Family> {
    FAMILIES.iter().copied().flatten()
}

pub(crate) fn named(name: &str) -> Option<&'static Family> {
    all().find(|family| family.names.contains(&name))
}

pub(crate) fn of_node(node: &Device<'_>) -> Option<&'static Family> {
    node.strings("compatible")
        .find_map(|listed| all().find(|family| family.compatible.contains(&listed)))
}
