//! The catalogue, for people and for programs.

use firstlight_emulator::faults::{CATALOGUE, CHANCE, Parameter, Values};
use serde_json::{Value, json};

/// The version of the JSON.
const FORMAT: u32 = 1;

fn line(Parameter { name, values, default, .. }: &Parameter) -> String {
    format!("    {:<22} {values}", format!("{name}={}", values.show(*default)))
}

/// The catalogue as a table.
pub fn text() -> String {
    let mut lines = Vec::new();
    for kind in CATALOGUE {
        lines.push(format!("{:<26} {}", kind.name, kind.meaning));
        lines.extend(kind.parameters.iter().map(line));
    }
    lines.push(
        "\nEach parameter is shown with its default and its range. Every kind also takes:".into(),
    );
    lines.push(line(&CHANCE) + ": the percentage of its occasions on which it strikes");
    lines.push("\nInject one with: firstlight run --fault KIND[:key=value,...]".into());
    lines.join("\n")
}

fn parameter(&Parameter { name, values, default, .. }: &Parameter) -> Value {
    match values {
        Values::Between(min, max) => {
            json!({ "name": name, "default": default, "min": min, "max": max })
        }
        Values::Tenths(min, max) => {
            let [default, min, max] =
                [default, min, max].map(|it| values.show(it).parse::<Value>().ok());
            json!({ "name": name, "default": default, "min": min, "max": max })
        }
        Values::OneOf(numbers) => json!({ "name": name, "default": default, "values": numbers }),
        Values::Named(names) => {
            json!({ "name": name, "default": values.show(default), "values": names })
        }
    }
}

/// The catalogue as JSON.
pub fn json() -> Value {
    let kinds = CATALOGUE.iter().map(|kind| {
        let parameters = Vec::from_iter(kind.parameters.iter().chain([&CHANCE]).map(parameter));
        json!({ "name": kind.name, "meaning": kind.meaning, "parameters": parameters })
    });
    json!({ "format": FORMAT, "kinds": Vec::from_iter(kinds) })
}
