//! The catalogue, for people and for programs.

use firstlight_emulator::faults::{CATALOGUE, CHANCE, Parameter, Values};
use serde_json::{Value, json};

use super::Chip;

/// The version of the JSON.
const FORMAT: u32 = 1;

fn line(Parameter { name, values, default, .. }: &Parameter) -> String {
    format!("    {:<22} {values}", format!("{name}={}", values.show(*default)))
}

/// A chip's faults as a table: those that its models list, and the catalogue if it has the emulated SoC.
pub fn text(chip: &Chip<'_>) -> String {
    let own = chip.faults.iter().map(|fault| &fault.listed);
    let mut lines = Vec::from_iter(own.map(|fault| {
        format!("{:<26} {}", fault.option, fault.meaning.replace(char::is_control, " "))
    }));
    match (lines.is_empty(), chip.has_ours()) {
        (true, false) => return format!("No model lists any fault in {}.", super::listed::SYMBOL),
        (true, true) => {}
        (false, _) => lines.push("\nInject one with: firstlight run --soc LIB,OPTION\n".into()),
    }
    if !chip.has_ours() {
        return lines.join("\n").trim_end().into();
    }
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

/// The same as JSON.
pub fn json(chip: &Chip<'_>) -> Value {
    let kinds = CATALOGUE.iter().filter(|_| chip.has_ours()).map(|kind| {
        let parameters = Vec::from_iter(kind.parameters.iter().chain([&CHANCE]).map(parameter));
        json!({ "name": kind.name, "meaning": kind.meaning, "parameters": parameters })
    });
    let mut list = json!({ "format": FORMAT, "kinds": Vec::from_iter(kinds) });
    if !chip.faults.is_empty() {
        list["model_faults"] = json!(Vec::from_iter(chip.faults.iter().map(|fault| &fault.listed)));
    }
    list
}
