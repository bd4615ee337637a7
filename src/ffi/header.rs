//! Generates `include/gpuferry.h`, and fails if the committed one differs. `UPDATE_HEADER=1` rewrites it.

use std::path::Path;

/// In the order of the header.
const FILES: [&str; 17] = [
    "constants",
    "types",
    "guard",
    "spaces",
    "buffers",
    "reads",
    "totals",
    "queues",
    "tree_handle",
    "trees",
    "prepared",
    "waits",
    "listing",
    "devices",
    "clusters",
    "deliveries",
    "groups",
];

#[test]
fn the_committed_header_is_current() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("src/ffi/cbindgen.toml")).unwrap();
    let sources = FILES.map(|name| root.join(format!("src/ffi/{name}.rs")));
    let builder =
        sources.iter().fold(cbindgen::Builder::new(), cbindgen::Builder::with_src).with_config(config);
    let (mut generated, path) = (Vec::new(), root.join("include/gpuferry.h"));
    builder.generate().unwrap().write(&mut generated);
    // cbindgen sets every constant apart, and repeats `struct` where the typedef would do.
    let generated = String::from_utf8(generated).unwrap().replace("\n\n#define", "\n#define");
    let generated = generated.replace("(struct ", "(").replace(" struct gpuferry_", " gpuferry_");
    let generated = generated.replace("typedef gpuferry_", "typedef struct gpuferry_");
    let generated = generated.replace("GPUFERRY_HOST -1", "GPUFERRY_HOST (-1)");
    let generated = generated.replace("GPUFERRY_ALL_RANKS -1", "GPUFERRY_ALL_RANKS (-1)");
    let generated = generated.replace("_RANK -1", "_RANK (-1)").replace("_RANK -2", "_RANK (-2)");
    let generated = generated.replace("GPUFERRY_NO_AXIS -1", "GPUFERRY_NO_AXIS (-1)");
    if std::env::var_os("UPDATE_HEADER").is_some() {
        std::fs::write(&path, &generated).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == generated, "run `UPDATE_HEADER=1 cargo test header`");
}
