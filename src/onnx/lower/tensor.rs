//! Lowers tensors, and lays out the data file.

use super::{Lowerer, Weights, write_entry, write_metadata};
use crate::ir::{Blob, ElementType, SparseTensor, Tensor, TensorData, Text};
use crate::onnx::wire::field;
use crate::onnx::wire::proto::tensor_proto::DataLocation;

const LEAST_EXTERNAL_BYTES: u64 = 1 << 10;
/// Shape inference refuses external tensors, and a list of integers may hold the sizes of a `Split`.
const LEAST_EXTERNAL_LIST_BYTES: u64 = 1 << 20;
/// A tensor of this size starts on a page, so that a runtime can map it.
const LEAST_PAGED_BYTES: usize = 64 << 10;
const MOST_SHOWN_ELEMENTS: u64 = 1024;
const PAGE: u64 = 4096;
const ALIGNMENT: u64 = 64;

impl Lowerer<'_> {
    /// A tensor that may go in the data file. `name` replaces the tensor's own.
    pub(super) fn weight(&mut self, field: u32, tensor: &Tensor, name: Option<&Text>) {
        let is_list = tensor.element() == ElementType::Int64 && tensor.dims().len() == 1;
        let is_large =
            tensor.byte_size() >= if is_list { LEAST_EXTERNAL_LIST_BYTES } else { LEAST_EXTERNAL_BYTES };
        self.stored(field, tensor, name, if is_large { self.weights } else { Weights::Inline });
    }

    /// A tensor that stays inside the model.
    pub(super) fn tensor(&mut self, field: u32, tensor: &Tensor, name: Option<&Text>) {
        self.stored(field, tensor, name, Weights::Inline);
    }

    pub(super) fn sparse(&mut self, field: u32, tensor: &SparseTensor, name: Option<&Text>) {
        use field::sparse_tensor::*;
        let open = self.out.begin(field);
        self.tensor(VALUES, &tensor.values, name);
        self.tensor(INDICES, &tensor.indices, None);
        tensor.dims.iter().for_each(|&dim| self.out.int(DIMS, dim as i64));
        self.out.end(open);
    }

    fn stored(&mut self, field: u32, tensor: &Tensor, name: Option<&Text>, place: Weights) {
        use field::tensor::*;
        let open = self.out.begin(field);
        tensor.dims().iter().for_each(|&dim| self.out.int(DIMS, dim as i64));
        self.out.int(DATA_TYPE, tensor.element().code());
        name.or(tensor.label().map(|(name, _)| name)).iter().for_each(|name| self.out.text(NAME, name));
        match (tensor.data(), place) {
            _ if matches!(self.weights, Weights::Omitted) && tensor.count() > MOST_SHOWN_ELEMENTS => {}
            (TensorData::Strings(strings), _) => {
                strings.iter().for_each(|text| self.out.bytes(STRING_DATA, text.as_bytes()))
            }
            (TensorData::Raw(blob), Weights::External(location)) => self.external(blob, location),
            (TensorData::Raw(blob), _) => self.out.blob(RAW_DATA, blob),
        }
        if let Some((_, notes)) = tensor.label() {
            self.out.text(DOC_STRING, &notes.doc);
            write_metadata(&mut self.out, METADATA_PROPS, notes);
        }
        self.out.end(open);
    }

    fn external(&mut self, blob: &Blob, location: &[u8]) {
        use field::tensor::*;
        let end = self.external.last().map_or(0, |(offset, last)| offset + last.len() as u64);
        let offset = end.next_multiple_of(if blob.len() >= LEAST_PAGED_BYTES { PAGE } else { ALIGNMENT });
        write_entry(&mut self.out, EXTERNAL_DATA, b"location", location);
        write_entry(&mut self.out, EXTERNAL_DATA, b"offset", offset.to_string().as_bytes());
        write_entry(&mut self.out, EXTERNAL_DATA, b"length", blob.len().to_string().as_bytes());
        self.out.int(DATA_LOCATION, DataLocation::External as i32);
        self.external.push((offset, blob.clone()));
    }
}
