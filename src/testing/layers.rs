//! The rules of the layout: imports point down the layers, and no files import each other in a circle.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::Path;

use syn::{Item, UseTree};

/// From the top.
const LAYERS: [&str; 12] = [
    "ffi", "api", "group", "cluster", "session", "compute", "transfer", "memory", "keeper", "ipc", "cuda",
    "os",
];

type Names = Vec<String>;

struct File {
    text: String,
    /// Each name that it imports, its path from the crate's root, and whether it only passes it on.
    imports: Vec<(String, Names, bool)>,
}

/// The files that are not tests, by module.
fn files() -> BTreeMap<Names, File> {
    let mut files = BTreeMap::new();
    for layer in LAYERS.into_iter().chain(["model"]) {
        read(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src").join(layer), &[], &mut files);
    }
    files
}

fn read(path: &Path, parent: &[String], files: &mut BTreeMap<Names, File>) {
    let stem = path.file_stem().unwrap().to_str().unwrap().to_owned();
    let module = Names::from_iter(parent.iter().cloned().chain((stem != "mod").then(|| stem.clone())));
    if path.is_dir() && stem != "tests" {
        fs::read_dir(path).unwrap().for_each(|entry| read(&entry.unwrap().path(), &module, files));
    } else if path.extension().is_some_and(|extension| extension == "rs") && stem != "tests" {
        let whole = fs::read_to_string(path).unwrap().replace('\r', "");
        let mut imports = Vec::new();
        for item in syn::parse_file(&whole).unwrap().items {
            if let Item::Use(used) = item {
                flatten(
                    &used.tree,
                    module.clone(),
                    !matches!(used.vis, syn::Visibility::Inherited),
                    &mut imports,
                );
            }
        }
        let text = whole.split("#[cfg(test)]\nmod tests {").next().unwrap().to_owned();
        files.insert(module, File { text, imports });
    }
}

/// Another crate's path comes out as one within the file's own module, where it names nothing.
fn flatten(tree: &UseTree, mut path: Names, is_public: bool, imports: &mut Vec<(String, Names, bool)>) {
    let name = match tree {
        UseTree::Path(step) => {
            match step.ident.to_string().as_str() {
                "crate" => path.clear(),
                "super" => drop(path.pop()),
                name => path.push(name.into()),
            }
            return flatten(&step.tree, path, is_public, imports);
        }
        UseTree::Group(group) => {
            return group.items.iter().for_each(|tree| flatten(tree, path.clone(), is_public, imports));
        }
        UseTree::Name(leaf) => leaf.ident.to_string(),
        UseTree::Rename(leaf) => leaf.ident.to_string(),
        UseTree::Glob(_) => "*".into(),
    };
    path.push(name.clone());
    imports.push((name, path, is_public));
}

/// The file that defines what `path` names.
fn definition<'a>(files: &'a BTreeMap<Names, File>, path: &[String]) -> Option<&'a Names> {
    let (module, file) = (1..=path.len()).rev().find_map(|length| files.get_key_value(&path[..length]))?;
    let passed_on =
        file.imports.iter().find(|(name, _, is_public)| *is_public && Some(name) == path.get(module.len()));
    match passed_on {
        Some((_, origin, _)) if origin.len() > module.len() + 1 && origin != path => {
            definition(files, origin)
        }
        _ => Some(module),
    }
}

#[test]
fn imports_point_down_the_layers() {
    for (module, file) in files() {
        for higher in LAYERS.iter().take_while(|layer| **layer != module[0]) {
            let imports_it = file.imports.iter().any(|(_, path, _)| path[0] == *higher);
            assert!(
                !imports_it && !file.text.contains(&format!("crate::{higher}")),
                "{module:?} uses {higher}"
            );
        }
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let files = files();
    let mut needs = BTreeMap::new();
    for (module, file) in &files {
        let used = file.imports.iter().filter(|(.., is_public)| !is_public);
        let needed =
            used.filter_map(|(_, path, _)| definition(&files, path)).filter(|other| *other != module);
        needs.insert(module, BTreeSet::from_iter(needed));
    }
    assert!(
        needs.values().map(BTreeSet::len).sum::<usize>() > files.len(),
        "the imports were not understood"
    );
    while let Some((&lowest, _)) =
        needs.iter().find(|(_, needed)| needed.iter().all(|other| !needs.contains_key(other)))
    {
        needs.remove(lowest);
    }
    while let Some(&highest) =
        needs.keys().find(|module| needs.values().all(|needed| !needed.contains(*module)))
    {
        needs.remove(highest);
    }
    assert!(needs.is_empty(), "these form a circle: {:?}", needs.keys());
}

#[test]
fn bare_addresses_reach_the_driver_only_through_regions() {
    for (call, caller) in
        [(".copy_addresses(", ["memory", "region"]), (".launch_kernel(", ["compute", "run"])]
    {
        let callers =
            files().into_iter().filter(|(module, file)| module[0] != "cuda" && file.text.contains(call));
        assert_eq!(Vec::from_iter(callers.map(|(module, _)| module)), [caller]);
    }
}

#[test]
fn the_c_api_uses_only_the_rust_api() {
    for (module, file) in files().into_iter().filter(|(module, _)| module[0] == "ffi") {
        assert!(file.text.split("crate::").skip(1).all(|path| path.starts_with("api")), "{module:?}");
    }
}
