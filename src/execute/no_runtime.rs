//! Stands in for `runtime` where the crate is built without that feature. Loading fails, so no kernel exists.

use std::path::Path;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use super::datum::{Datum, Operand};
use crate::error::{Error, Location, Result};
use crate::ir::{Node, ValueId};

pub(super) enum Kernels {}
pub(super) enum WholeSession {}
pub(super) enum Container {}

impl Kernels {
    pub fn load(_: Option<&Path>) -> Result<Self> {
        let cause = "this needs ONNX Runtime, and onnxprep was built without its Cargo feature \"runtime\"";
        Err(Error::runtime(Location::NOWHERE, cause))
    }

    pub fn run(&mut self, _: Node, _: &IndexMap<ValueId, Operand>) -> Result<Vec<Datum>> {
        match *self {}
    }

    pub fn load_whole(&self, _: &Path) -> Result<WholeSession, String> {
        match *self {}
    }

    pub fn knows_opset(&self, _: i64) -> bool {
        match *self {}
    }
}

impl WholeSession {
    pub fn run(&mut self, _: &[(String, Operand)]) -> Result<FxHashMap<String, Datum>, String> {
        match *self {}
    }
}

impl Container {
    pub fn items(&self) -> Result<Vec<Datum>> {
        match *self {}
    }
}
