//! Makes `docs/reference-settings.md` from the structs that a settings file is parsed into.

use std::collections::BTreeMap;

use syn::{
    Attribute, Expr, Field, GenericArgument, Item, ItemStruct, Lit, Meta, PathArguments, Type,
};

use crate::workspace;

const TOP: &str = "# Reference: settings

<!-- Made from crates/config/src/settings, by `INSTA_UPDATE=always ./dev test reference::`. -->

These are all the keys of `~/.config/runpen/config.toml`. [Settings](settings.md) has an example.

| key | value | meaning |
|---|---|---|
";
const SOURCES: [&str; 2] = ["crates/config/src/settings", "crates/cost/src/price.rs"];
/// The struct of the whole file.
const ROOT: &str = "File";

type Structs = BTreeMap<String, ItemStruct>;

fn read_structs() -> Structs {
    let files =
        SOURCES.iter().flat_map(|path| workspace::rust_files(&workspace::root().join(path)));
    let items = files
        .flat_map(|file| syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap().items);
    items
        .filter_map(|item| match item {
            Item::Struct(item) => Some((item.ident.to_string(), item)),
            _ => None,
        })
        .collect()
}

/// The name of a type, and the last of its type arguments.
fn split_type(of: &Type) -> (String, Option<&Type>) {
    let Type::Path(path) = of else { panic!("a setting has a type with no name") };
    let last = path.path.segments.last().unwrap();
    let inner = match &last.arguments {
        PathArguments::AngleBracketed(arguments) => match arguments.args.last() {
            Some(GenericArgument::Type(inner)) => Some(inner),
            _ => None,
        },
        _ => None,
    };
    (last.ident.to_string(), inner)
}

fn doc_line(attribute: &Attribute) -> Option<String> {
    let Meta::NameValue(pair) = &attribute.meta else { return None };
    let Expr::Lit(literal) = &pair.value else { return None };
    let Lit::Str(text) = &literal.lit else { return None };
    Some(text.value().trim().to_owned())
}

fn key_of(field: &Field) -> String {
    let mut lists = field.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    let renamed = lists.find_map(|list| {
        Some(list.tokens.to_string().strip_prefix("rename = ")?.trim_matches('"').to_owned())
    });
    renamed.unwrap_or_else(|| field.ident.as_ref().unwrap().to_string())
}

/// Adds the row of the setting `key`, or the rows of its own keys if it is a table.
fn add_rows(structs: &Structs, key: &str, of: &Type, meaning: &str, page: &mut String) {
    let (name, inner) = split_type(of);
    let value = match (name.as_str(), inner) {
        ("Option", Some(inner)) => return add_rows(structs, key, inner, meaning, page),
        ("BTreeMap", Some(inner)) => {
            return add_rows(structs, &format!("{key}.NAME"), inner, meaning, page);
        }
        (ROOT, _) => "table",
        (name, _) if structs.contains_key(name) => {
            return add_table(structs, name, &format!("{key}."), page);
        }
        ("Vec", _) => "list",
        ("bool", _) => "true or false",
        ("u32" | "u64" | "f64", _) => "number",
        ("Value", _) => "see meaning",
        ("String" | "PathBuf" | "BoxKind" | "Net" | "CdMode" | "Dialect", _) => "text",
        _ => panic!("say here how a user writes a `{name}`"),
    };
    assert!(!meaning.is_empty(), "the setting `{key}` needs a doc comment");
    *page += &format!("| `{key}` | {value} | {meaning} |\n");
}

fn add_table(structs: &Structs, name: &str, prefix: &str, page: &mut String) {
    for field in &structs[name].fields {
        let meaning = field.attrs.iter().filter_map(doc_line).collect::<Vec<_>>().join(" ");
        add_rows(structs, &format!("{prefix}{}", key_of(field)), &field.ty, &meaning, page);
    }
}

#[test]
fn the_page_of_settings_is_current() {
    let mut page = TOP.to_owned();
    add_table(&read_structs(), ROOT, "", &mut page);
    let path = workspace::root().join("docs/reference-settings.md");
    if std::env::var("INSTA_UPDATE").is_ok_and(|mode| mode == "always") {
        std::fs::write(&path, &page).unwrap();
    }
    assert!(
        std::fs::read_to_string(&path).unwrap() == page,
        "{path:?} is out of date; see its top"
    );
}
