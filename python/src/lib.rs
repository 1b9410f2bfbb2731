//! `onnxprep._native`: the crate's public API for the Python package, which gives it a Python face.
//! Every call releases the GIL while it works.

mod options;

use std::ffi::OsString;
use std::path::PathBuf;

use onnxprep::frontend::{RewriteJob, write_page};
use onnxprep::{Plan, RunOptions, Tensors, VerifyOptions};
use pyo3::exceptions::PyException;
use pyo3::prelude::*;
use pyo3::pybacked::PyBackedBytes;

use options::{Rewriting, Shapes};

pyo3::create_exception!(onnxprep, Error, PyException, "A failure, with the message that the command gives.");

pyo3::create_exception!(onnxprep, Mismatch, Error, "Two models that should agree do not.");

fn raise(cause: impl ToString) -> PyErr {
    Error::new_err(cause.to_string())
}

#[pyclass(frozen, module = "onnxprep._native")]
struct Model {
    inner: onnxprep::Model,
    /// The file that errors name.
    path: Option<PathBuf>,
}

#[pyclass(frozen, module = "onnxprep._native")]
struct Summary(onnxprep::Summary);

impl Model {
    fn work<T: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&onnxprep::Model) -> Result<T, onnxprep::Error> + Send,
    ) -> PyResult<T> {
        py.detach(|| work(&self.inner)).map_err(|mut error| {
            if let Some(path) = &self.path {
                error = error.in_file(path);
            }
            match error {
                onnxprep::Error::Mismatch { .. } => Mismatch::new_err(error.to_string()),
                _ => raise(error),
            }
        })
    }
}

#[pymethods]
impl Model {
    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        Ok(Model { inner: py.detach(|| onnxprep::Model::load(&path)).map_err(raise)?, path: Some(path) })
    }

    #[staticmethod]
    fn from_bytes(py: Python<'_>, content: PyBackedBytes) -> PyResult<Self> {
        Ok(Model { inner: py.detach(|| onnxprep::Model::from_bytes(&*content)).map_err(raise)?, path: None })
    }

    fn with_shapes(&self, py: Python<'_>, shapes: Shapes) -> PyResult<Self> {
        let inner = self.work(py, |model| {
            let mut model = model.clone();
            model.set_shapes(&shapes.into_options()?).map(|()| model)
        })?;
        Ok(Model { inner, path: self.path.clone() })
    }

    /// Writes the files that the options name. Without a target, it also gives the result's bytes.
    fn rewrite(&self, py: Python<'_>, options: Rewriting) -> PyResult<(Summary, Option<Vec<u8>>)> {
        let (options, job) = options.into_options()?;
        let job = RewriteJob { input: self.path.clone(), ..job };
        self.work(py, |model| {
            let mut bytes = None;
            let (_, summary) = job.run(model.clone(), options, |result| {
                bytes = job.output.is_none().then(|| result.to_bytes()).transpose()?;
                Ok(())
            })?;
            Ok((Summary(summary), bytes))
        })
    }

    fn write_page(&self, py: Python<'_>, page: PathBuf) -> PyResult<()> {
        self.work(py, |model| write_page(model, self.path.as_deref(), &page))
    }

    fn inspect(&self, py: Python<'_>) -> String {
        py.detach(|| self.inner.inspect().to_json())
    }

    fn plan(&self, py: Python<'_>) -> PyResult<String> {
        self.work(py, |model| Ok(model.plan()?.to_json()))
    }

    fn split(&self, py: Python<'_>, folder: PathBuf) -> PyResult<()> {
        self.work(py, |model| model.split(folder).map(drop))
    }

    fn run(
        &self,
        py: Python<'_>,
        inputs: PathBuf,
        outputs: PathBuf,
        plan: Option<PathBuf>,
        runtime: Option<PathBuf>,
    ) -> PyResult<()> {
        self.work(py, |model| {
            let mut options = RunOptions::default();
            (options.plan, options.runtime_library) = (plan.map(Plan::load).transpose()?, runtime);
            model.run(&Tensors::load(inputs)?, &options)?.save(outputs)
        })
    }

    /// Gives the text, and the figures as JSON.
    fn verify(
        &self,
        py: Python<'_>,
        rewritten: &Model,
        inputs: Option<PathBuf>,
        shapes: Shapes,
        tolerance: (f64, f64),
        runtime: Option<PathBuf>,
    ) -> PyResult<(String, String)> {
        self.work(py, |model| {
            let mut options = VerifyOptions::default();
            (options.inputs, options.shapes) =
                (inputs.map(Tensors::load).transpose()?, shapes.into_options()?);
            (options.original_file, options.rewritten_file) = (self.path.clone(), rewritten.path.clone());
            ((options.rtol, options.atol), options.runtime_library) = (tolerance, runtime);
            let verification = model.verify(&rewritten.inner, &options)?;
            Ok((verification.to_string(), verification.to_json()))
        })
    }
}

#[pymethods]
impl Summary {
    fn to_json(&self) -> String {
        self.0.to_json()
    }

    fn remarks(&self) -> Vec<String> {
        self.0.remarks.iter().map(ToString::to_string).collect()
    }
}

/// Runs the command, and gives its exit status.
#[pyfunction]
fn main(py: Python<'_>, arguments: Vec<OsString>) -> u8 {
    py.detach(|| onnxprep::cli::main(arguments))
}

#[pymodule(name = "_native")]
fn native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("Error", module.py().get_type::<Error>())?;
    module.add("Mismatch", module.py().get_type::<Mismatch>())?;
    module.add("__version__", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<Model>()?;
    module.add_class::<Summary>()?;
    module.add_function(wrap_pyfunction!(main, module)?)
}
