//! Lifts training information. It is carried unread, but for its external tensors, which must move with the
//! model's other weights.

use bytes::Bytes;

use super::Tensors;
use crate::ir::Carried;
use crate::onnx::MOST_NESTING;
use crate::onnx::wire::proto::tensor_proto::DataLocation;
use crate::onnx::wire::{Container, decode_tensor, field, fields};

/// A subgraph lies three messages below its graph, and a tensor up to four below the innermost.
const MOST_DEPTH: usize = 3 * MOST_NESTING + 5;

impl Tensors<'_> {
    pub(super) fn training_info(&mut self, messages: Vec<Bytes>) -> Result<Vec<Carried>, String> {
        let mut carried = Vec::new();
        for encoded in messages {
            let content = self.carried_fields(Container::TrainingInfo, encoded, 0);
            let content = content.map_err(|cause| format!("its training information: {cause}"))?;
            carried.push(Carried::Message(field::model::TRAINING_INFO, content));
        }
        Ok(carried)
    }

    fn carried_fields(
        &mut self,
        container: Container,
        encoded: Bytes,
        depth: usize,
    ) -> Result<Vec<Carried>, String> {
        if depth > MOST_DEPTH {
            return Err(format!(
                "subgraphs are nested more than {MOST_NESTING} deep. Flatten the control flow"
            ));
        }
        let mut carried = Vec::new();
        for field in fields(self.source, encoded)? {
            carried.push(match container.inside(&field) {
                Some((Container::Tensor, tensor)) if self.is_external(&tensor)? => {
                    Carried::Tensor(field.number, self.labelled(tensor)?)
                }
                Some((Container::Tensor, _)) | None => Carried::Encoded(field.encoded),
                Some((inner, message)) => {
                    Carried::Message(field.number, self.carried_fields(inner, message, depth + 1)?)
                }
            });
        }
        Ok(carried)
    }

    fn is_external(&self, tensor: &Bytes) -> Result<bool, String> {
        let (tensor, _) = decode_tensor(self.source, tensor.clone())?;
        Ok(tensor.data_location() == DataLocation::External)
    }
}
