//! Joins the page's modules into one script, so that the page is one file and a build needs no Node.
//!
//! A module may use only `import { a, b } from "./name.js";`, `export function` and `export const`.

use std::sync::LazyLock;

macro_rules! modules {
    ($($name:literal)*) => { [$(($name, include_str!(concat!("../page/", $name, ".js")))),*] };
}

/// Each imports only from those before it.
const MODULES: &[(&str, &str)] = &modules!(
    "dom" "words" "address" "state" "source" "scroll" "marks" "widgets" "output" "markdown" "diff" "files"
    "chart" "rows" "request" "step" "steps" "changes" "forks" "coverage" "run" "evaluations" "home" "keys" "main"
);

pub const STYLE: &str = include_str!("../page/style.css");

pub static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    let modules: String = MODULES.iter().map(|(name, source)| in_own_scope(name, source)).collect();
    format!("\"use strict\";\nconst modules = {{}};\n{modules}")
});

fn in_own_scope(name: &str, source: &str) -> String {
    let mut body = String::new();
    let mut exports = Vec::new();
    for line in source.lines() {
        let mut line = line.to_owned();
        if let Some(declaration) = line.strip_prefix("export ") {
            exports.extend(declaration.split([' ', '(']).nth(1).map(str::to_owned));
            line = declaration.into();
        } else if let Some(names) = line.strip_prefix("import ") {
            line = format!("const {names}");
        }
        if let Some((names, file)) = line.split_once("} from \"./") {
            line = format!("{names}}} = modules.{};", file.trim_end_matches(".js\";"));
        }
        body.extend([&line, "\n"]);
    }
    format!("modules.{name} = (() => {{\n{body}return {{ {} }};\n}})();\n", exports.join(", "))
}

#[test]
fn each_module_imports_only_from_those_before_it_and_none_can_end_the_script() {
    for (index, (name, source)) in MODULES.iter().enumerate() {
        for import in source.split("} from \"./").skip(1) {
            let imported = import.split('.').next().unwrap();
            assert!(
                MODULES[..index].iter().any(|(name, _)| *name == imported),
                "{name}: {imported}"
            );
        }
        assert!(!source.contains("</script") && !source.contains("<!--"), "{name}");
    }
}
