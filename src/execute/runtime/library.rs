//! Finds ONNX Runtime's shared library, and loads it once for the process.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::{Mutex, PoisonError};

use ort::environment::{Environment, GlobalThreadPoolOptions};
use ort::logging::LogLevel;

use crate::error::{Error, Location, Result};

const REMEDY: &str = "Install it with `pip install onnxruntime` (1.23 or later), or set ORT_DYLIB_PATH to its \
                      shared library. Only `run`, `verify`, `--check` and `--samples` need it";
/// Prints the package's folder without importing it, and without looking in the working directory.
const FIND_PACKAGE: &str = "import sys; sys.path = [p for p in sys.path if p]; import importlib.util as u, os; \
                            sys.stdout.buffer.write(os.path.dirname(u.find_spec('onnxruntime').origin).encode())";

static ENVIRONMENT: Mutex<Option<Environment>> = Mutex::new(None);

pub(super) fn environment(library: Option<&Path>) -> Result<Environment> {
    let mut loaded = ENVIRONMENT.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(environment) = &*loaded {
        return Ok(environment.clone());
    }
    let failed = |cause: String| Error::runtime(Location::NOWHERE, format!("{cause}. {REMEDY}"));
    let from_variable =
        || std::env::var_os("ORT_DYLIB_PATH").filter(|path| !path.is_empty()).map(PathBuf::from);
    let path = library.map(Path::to_owned).or_else(from_variable).or_else(in_python_package);
    let path = path.ok_or_else(|| failed("ONNX Runtime was not found".to_owned()))?;
    let builder =
        ort::init_from(&path).map_err(|fault| failed(format!("cannot load ONNX Runtime: {fault}")))?;
    // One pool serves all the one-node sessions, and its threads sleep between them.
    let pool = GlobalThreadPoolOptions::default().with_spin_control(false);
    let environment = pool
        .and_then(|pool| {
            builder.with_name("onnxprep").with_telemetry(false).with_global_thread_pool(pool).build()
        })
        .map_err(|fault| Error::runtime(Location::NOWHERE, format!("cannot start ONNX Runtime: {fault}")))?;
    environment.set_log_level(LogLevel::Fatal);
    Ok(loaded.insert(environment).clone())
}

fn in_python_package() -> Option<PathBuf> {
    ["python3", "python"].into_iter().find_map(|python| {
        let answer = Command::new(python).args(["-c", FIND_PACKAGE]).stdin(Stdio::null()).output().ok()?;
        let package = String::from_utf8(answer.stdout).ok().filter(|_| answer.status.success())?;
        let is_library = |name: &str| name.starts_with("libonnxruntime.") || name == "onnxruntime.dll";
        let files = Path::new(&package).join("capi").read_dir().ok()?.flatten();
        files.filter(|file| file.file_name().to_str().is_some_and(is_library)).map(|file| file.path()).max()
    })
}
