//! Keeps start-up short, which is most of what a one-shot command costs.

use std::env;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let target = |key: &str| env::var(format!("CARGO_CFG_TARGET_{key}")).unwrap_or_default();
    if target("OS") == "linux" && target("ENV") == "gnu" && !target("FEATURE").contains("crt-static") {
        // Relocating the image copies some seventy pages on every start. The heap, the stacks and the
        // libraries are still placed at random, and an agent's text is parsed only by safe Rust.
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // The unwinder is linked in, which saves loading a library.
        println!("cargo::rustc-link-lib=static:-bundle=gcc_eh");
    }
}
