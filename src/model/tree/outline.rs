//! All of a tree but its arrays' elements, and the bytes in which that travels.
//!
//! An export's text is data: it lies in the host part, behind the arrays, so that a new text needs no new outline. The
//! text of a total's additions must be equal, so there it goes with the structure, for the keeper to compare.

use std::sync::Arc;

use super::node::{Kind, Record, Step};
use super::packing::HOST_PART;
use super::structure::{Structure, check_text_bytes};
use crate::model::array::Layout;
use crate::model::error::{Error, Result, bail, error};
use crate::model::limits::MAX_TEXT_BYTES;
use crate::model::outline_id::OutlineId;

/// Beside its text, the largest tree has 100,000 leaves, each under 64 containers of its own.
pub const MAX_OUTLINE_BYTES: usize = MAX_TEXT_BYTES + (96 << 20);

#[derive(Clone, Debug, Default)]
pub struct Outline {
    pub structure: Arc<Structure>,
    /// One for each text node, or none if they lie elsewhere.
    pub texts: Arc<Vec<String>>,
}

impl Outline {
    pub fn of_array(layout: Layout, is_on_gpu: bool) -> Self {
        Self { structure: Arc::new(Structure::of_array(layout, is_on_gpu)), texts: Arc::default() }
    }

    pub fn without_texts(&self) -> Self {
        Self { structure: self.structure.clone(), texts: Arc::default() }
    }

    /// For a text node. It is empty if the texts lie elsewhere.
    pub fn text(&self, node: usize) -> &str {
        self.texts.get(self.structure.item(node)).map_or("", String::as_str)
    }

    pub fn id(&self) -> Result<OutlineId> {
        let bare = self.structure.index()?.id;
        Ok(if self.texts.is_empty() {
            bare
        } else {
            OutlineId::of(&[&bare.0, &*self.encode_texts()].concat())
        })
    }

    pub fn encode(&self) -> Result<Vec<u8>> {
        let bytes = [self.structure.encode(), self.encode_texts()].concat();
        if bytes.len() > MAX_OUTLINE_BYTES {
            bail!(
                Limit,
                "the tree's description has over {} MiB, which is the limit",
                MAX_OUTLINE_BYTES >> 20
            );
        }
        Ok(bytes)
    }

    /// The nodes are added one by one, so that any bytes are held to the limits before they take memory.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        let (count, mut rest) = postcard::take_from_bytes::<usize>(bytes).map_err(garbled)?;
        let mut structure = Structure::default();
        for _ in 0..count {
            let Record { parent, step, class, kind };
            (Record { parent, step, class, kind }, rest) =
                postcard::take_from_bytes(rest).map_err(garbled)?;
            structure.add(parent as usize, step.get(), &class, kind)?;
        }
        structure.index()?;
        let bare = Self { structure: Arc::new(structure), texts: Arc::default() };
        if rest.is_empty() { Ok(bare) } else { bare.with_encoded_texts(rest) }
    }

    /// Nothing, if there are none.
    pub fn encode_texts(&self) -> Vec<u8> {
        let append = |bytes, text: &String| postcard::to_extend(text, bytes).expect("text is plain data");
        self.texts.iter().fold(Vec::new(), append)
    }

    pub fn with_encoded_texts(&self, mut bytes: &[u8]) -> Result<Self> {
        let (mut texts, mut size_bytes) = (Vec::new(), self.structure.name_bytes());
        for _ in 0..self.structure.text_count() {
            let text: &str;
            (text, bytes) = postcard::take_from_bytes(bytes).map_err(garbled)?;
            size_bytes += text.len();
            check_text_bytes(size_bytes)?;
            texts.push(text.to_owned());
        }
        Ok(Self { structure: self.structure.clone(), texts: Arc::new(texts) })
    }

    /// Where the texts start in the host part.
    pub fn text_offset_bytes(&self) -> Result<usize> {
        Ok(self.structure.index()?.packing.part_bytes[HOST_PART])
    }

    /// The branch at the end of `path`, and the number that each of its arrays has here.
    pub fn branch(&self, path: &[Step]) -> Result<(Self, Vec<usize>)> {
        let own = &*self.structure;
        let descend = |node: usize, &step| own.child(node, step)?.ok_or_else(|| self.lacks(node, step));
        let (mut structure, mut texts, mut arrays) = (Structure::default(), Vec::new(), Vec::new());
        let mut waiting = vec![(path.iter().try_fold(0, descend)?, 0)];
        while let Some((node, parent)) = waiting.pop() {
            let added = structure.add(parent, own.step(node), own.class(node), own.kind(node).clone())?;
            match own.kind(node) {
                Kind::Array(_) => arrays.push(own.item(node)),
                Kind::Text => texts.push(self.text(node).to_owned()),
                _ => waiting
                    .extend(own.index()?.children(node).iter().rev().map(|&child| (child as usize, added))),
            }
        }
        Ok((Self { structure: Arc::new(structure), texts: Arc::new(texts) }, arrays))
    }

    /// The error for a step that leads nowhere, which says what is there instead.
    pub fn lacks(&self, node: usize, step: Step) -> Error {
        const MAX_SHOWN: usize = 8;
        let own = &*self.structure;
        let children = own.index().map_or(&[][..], |index| index.children(node));
        let shown = children.iter().take(MAX_SHOWN).map(|&child| own.path(child as usize));
        let instead = match (own.kind(node), children.len()) {
            (Kind::List(_), count) => format!("The list has {count} items"),
            (Kind::Map, 0) => "The map is empty".to_owned(),
            (kind, 0) => format!("The step before it leads to {kind}"),
            (_, ..=MAX_SHOWN) => format!("There is only {}", Vec::from_iter(shown).join(", ")),
            _ => format!("There is {}, and more", Vec::from_iter(shown).join(", ")),
        };
        let step = match (own.kind(node), step) {
            (Kind::List(_), Step::Name(digits)) => digits.parse().map_or(step, Step::Index),
            _ => step,
        };
        error!(Mismatch, "there is no {}. {instead}", own.child_path(node, step))
    }
}

fn garbled(cause: postcard::Error) -> Error {
    error!(VersionMismatch, "the tree's description is garbled, or from a newer gpuferry: {cause}")
}
