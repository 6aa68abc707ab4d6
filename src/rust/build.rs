//! Builds libshmq from the sources around this crate, or finds the one that is installed.
use std::error::Error;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const VERSION: &str = env!("CARGO_PKG_VERSION");

fn main() {
    let result = if cfg!(feature = "system") { find_installed() } else { build() };
    if let Err(error) = result {
        eprintln!("cannot get libshmq: {error}");
        std::process::exit(1);
    }
}

fn find_installed() -> Result {
    pkg_config::Config::new().atleast_version(VERSION).probe("shmq")?;
    Ok(())
}

fn build() -> Result {
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Err("shmq runs only on Linux".into());
    }
    let mut compiler = cc::Build::new();
    compiler
        .std("gnu11")
        .warnings(false)
        .includes(["..", "../../include"])
        .define("_GNU_SOURCE", None)
        .define("_FILE_OFFSET_BITS", "64")
        .define("SHMQ_VERSION", format!("\"{VERSION}\"").as_str())
        .flag("-fvisibility=hidden")
        .flag("-fno-lto");
    println!("cargo:rerun-if-changed=../../include");
    for folder in entries(Path::new(".."))? {
        if folder.is_dir() && !folder.ends_with("python") && !folder.ends_with("rust") {
            println!("cargo:rerun-if-changed={}", folder.display());
            add_sources(&mut compiler, &folder)?;
        }
    }
    for library in ["libbsd", "libmd"] {
        compiler.includes(pkg_config::probe_library(library)?.include_paths);
    }

    let joined = join(&compiler, &compiler.try_compile_intermediates()?)?;
    Ok(cc::Build::new().object(joined).try_compile("shmq")?)
}

fn entries(folder: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(folder)? {
        paths.push(entry?.path());
    }
    paths.sort();
    Ok(paths)
}

fn add_sources(compiler: &mut cc::Build, folder: &Path) -> Result {
    for path in entries(folder)? {
        if path.is_dir() {
            add_sources(compiler, &path)?;
        } else if path.extension().is_some_and(|extension| extension == "c") {
            compiler.file(path);
        }
    }
    Ok(())
}

/// Hidden names in an archive still clash with those of a program's other C libraries, so the
/// objects are joined into one and those names made local to it.
fn join(compiler: &cc::Build, objects: &[PathBuf]) -> Result<PathBuf> {
    let joined = Path::new(&env::var("OUT_DIR")?).join("shmq.o");
    let tool = compiler.try_get_compiler()?;
    run(tool.to_command().args(["-r", "-nostdlib", "-o"]).arg(&joined).args(objects))?;
    let objcopy = run(tool.to_command().arg("-print-prog-name=objcopy"))?;
    run(Command::new(objcopy.trim()).arg("--localize-hidden").arg(&joined))?;
    Ok(joined)
}

fn run(command: &mut Command) -> Result<String> {
    let output = command.output().map_err(|error| format!("{command:?}: {error}"))?;
    if !output.status.success() {
        return Err(format!("{command:?}: {}", String::from_utf8_lossy(&output.stderr)).into());
    }
    Ok(String::from_utf8(output.stdout)?)
}
