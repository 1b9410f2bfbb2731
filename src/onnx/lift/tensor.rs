//! Lifts tensors from every form of storage to the layout of `raw_data`, and checks their sizes.

use bytes::Bytes;

use super::notes;
use crate::files::Mapped;
use crate::ir::{Blob, ElementType, SparseTensor, Tensor, TensorData, Text};
use crate::onnx::external::DataFiles;
use crate::onnx::wire::proto::tensor_proto::DataLocation;
use crate::onnx::wire::proto::{SparseTensorProto, TensorProto};
use crate::onnx::wire::{decode, decode_tensor, field, merged, text};

/// Where a model's tensors have their contents.
pub(in crate::onnx) struct Tensors<'a> {
    pub source: &'a Mapped,
    pub data: DataFiles,
}

impl Tensors<'_> {
    /// A tensor that keeps its own name, as one in an attribute does.
    pub fn labelled(&mut self, encoded: Bytes) -> Result<Tensor, String> {
        let (name, tensor) = self.named(encoded)?;
        let notes = tensor.label().map(|(_, notes)| notes.clone()).unwrap_or_default();
        Ok(tensor.labelled(name, notes))
    }

    /// An initializer's name, and its tensor.
    pub fn named(&mut self, encoded: Bytes) -> Result<(Text, Tensor), String> {
        let (mut proto, packed) = decode_tensor(self.source, encoded)?;
        let name = text(proto.name.take());
        let notes = notes(proto.doc_string.take(), std::mem::take(&mut proto.metadata_props));
        match self.contents(proto, packed) {
            Ok(tensor) => Ok((name, tensor.labelled(Text::EMPTY, notes))),
            Err(cause) if name.is_empty() => Err(format!("a tensor: {cause}")),
            Err(cause) => Err(format!("tensor {name:?}: {cause}")),
        }
    }

    pub fn sparse(&mut self, encoded: Bytes) -> Result<SparseTensor, String> {
        let proto: SparseTensorProto = decode(self.source, encoded)?;
        let values = self.labelled(merged(proto.values).ok_or("a sparse tensor has no values")?)?;
        let indices = match merged(proto.indices) {
            Some(indices) => self.labelled(indices)?,
            None => Tensor::vector(Vec::<i64>::new()),
        };
        let (dims, _) = checked_dims(&proto.dims).map_err(|cause| {
            format!(
                "sparse tensor {:?}: {cause}",
                values.label().map_or(Text::EMPTY, |(name, _)| name.clone())
            )
        })?;
        Ok(SparseTensor { values, indices, dims })
    }

    fn contents(&mut self, proto: TensorProto, packed: Vec<(u32, Bytes)>) -> Result<Tensor, String> {
        let element = ElementType::from_code(proto.data_type().into()).ok_or_else(|| {
            format!("its element type is number {}, which onnxprep does not know", proto.data_type())
        })?;
        let (dims, count) = checked_dims(&proto.dims)?;
        if proto.segment.is_some() {
            return Err("it is stored in segments, which no runtime reads. Store it whole".to_owned());
        }
        let (data, wanted, held, unit) = if element == ElementType::String {
            let held = proto.string_data.len();
            (
                TensorData::Strings(proto.string_data.into_iter().map(Text::from_shared).collect()),
                count,
                held,
                "strings",
            )
        } else {
            let size = element.bytes_for(count).ok_or_else(|| format!("its shape {dims:?} is too large"))?;
            let blob = self.blob(element, size, proto, packed)?;
            let held = blob.len();
            (TensorData::Raw(blob), size, held, "bytes")
        };
        Tensor::from_data(element, &dims, data).ok_or_else(|| {
            format!(
                "it is {element}{dims:?}, which needs {wanted} {unit}, and it holds {held}. Export it again"
            )
        })
    }

    fn blob(
        &mut self,
        element: ElementType,
        size: u64,
        mut proto: TensorProto,
        packed: Vec<(u32, Bytes)>,
    ) -> Result<Blob, String> {
        if proto.data_location() == DataLocation::External {
            return self.data.read(&proto.external_data, size);
        }
        let raw = proto.raw_data.take().filter(|raw| !raw.is_empty());
        Ok(self.source.blob(raw.unwrap_or_else(|| typed_data(element, &proto, packed))))
    }
}

/// The dimensions, and the number of elements.
fn checked_dims(dims: &[i64]) -> Result<(Vec<u64>, u64), String> {
    let sizes: Result<Vec<u64>, _> = dims.iter().map(|&dim| u64::try_from(dim)).collect();
    let sizes = sizes.map_err(|_| format!("its shape {dims:?} has a negative dimension"))?;
    let count = Tensor::count_of(&sizes).ok_or_else(|| format!("its shape {dims:?} is too large"))?;
    Ok((sizes, count))
}

/// The contents of the field that ONNX prescribes for the element type.
fn typed_data(element: ElementType, proto: &TensorProto, packed: Vec<(u32, Bytes)>) -> Bytes {
    use ElementType::*;
    let floats = |field: u32, unpacked: &[u8]| {
        let runs: Vec<&Bytes> =
            packed.iter().filter(|(number, _)| *number == field).map(|(_, run)| run).collect();
        match runs[..] {
            [run] if unpacked.is_empty() => run.clone(),
            _ => runs.into_iter().flatten().chain(unpacked).copied().collect(),
        }
    };
    let width = element.width().unwrap_or(1);
    match element {
        Float | Complex64 => floats(field::tensor::FLOAT_DATA, bytemuck::cast_slice(&proto.float_data)),
        Double | Complex128 => floats(field::tensor::DOUBLE_DATA, bytemuck::cast_slice(&proto.double_data)),
        Int64 => Bytes::copy_from_slice(bytemuck::cast_slice(&proto.int64_data)),
        Uint32 | Uint64 => {
            proto.uint64_data.iter().flat_map(|entry| entry.to_le_bytes().into_iter().take(width)).collect()
        }
        Float6E2M3 | Float6E3M2 => proto.int32_data.chunks(4).flat_map(six_bit_group).collect(),
        Bool => proto.int32_data.iter().map(|&entry| u8::from(entry != 0)).collect(),
        // An entry of a 2-bit or 4-bit type is one packed byte.
        _ => proto.int32_data.iter().flat_map(|entry| entry.to_le_bytes().into_iter().take(width)).collect(),
    }
}

fn six_bit_group(entries: &[i32]) -> impl Iterator<Item = u8> + use<> {
    let bits = entries.iter().rfold(0, |bits, entry| bits << 6 | entry & 0x3f);
    bits.to_le_bytes().into_iter().take((entries.len() * 6).div_ceil(8))
}
