//! How a form travels. A tree's structure is put in a slot once, and then known by its hash. Its text goes each time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::parcel::{Form, Parcel, Parts};
use crate::group::slots::{Attachment, Slots};
use crate::memory::Slot;
use crate::model::{Layout, Outline, OutlineId, Result};
use crate::os::sync::lock;

/// Enough for a different tree from every rank. Past either, all are forgotten.
const MAX_KNOWN: usize = 1024;
const MAX_KNOWN_BYTES: usize = 16 << 20;

#[derive(Serialize, Deserialize)]
pub enum PostedForm {
    Array { layout: Layout, is_on_gpu: bool },
    Tree { id: OutlineId, structure: Attachment, texts: ByteBuf },
}

#[derive(Serialize, Deserialize)]
pub struct PostedParcel {
    form: PostedForm,
    parts: Parts,
}

#[derive(Clone)]
struct Known {
    outline: Outline,
    size_bytes: usize,
    /// If this rank has posted it.
    own: Option<(Attachment, Arc<Slot>)>,
}

#[derive(Default)]
pub struct Forms(Mutex<HashMap<OutlineId, Known>>);

impl Forms {
    /// Adds to `kept` what must be kept for as long as anybody may read the post.
    pub fn post(&self, slots: &Slots, form: &Form, kept: &mut Vec<Arc<Slot>>) -> Result<PostedForm> {
        let outline = match form {
            Form::Array { layout, is_on_gpu } => {
                return Ok(PostedForm::Array { layout: layout.clone(), is_on_gpu: *is_on_gpu });
            }
            Form::Tree(outline) => outline,
        };
        let id = outline.structure.index()?.id;
        let posted = lock(&self.0).get(&id).and_then(|known| known.own.clone());
        let (structure, slot) = match posted {
            Some(own) => own,
            None => {
                let bare = outline.without_texts();
                let (attachment, slot) = slots.attach(&bare.encode()?)?;
                let (size_bytes, own) = (attachment.size_bytes, (attachment, Arc::new(slot)));
                self.remember(id, Known { outline: bare, size_bytes, own: Some(own.clone()) });
                own
            }
        };
        kept.push(slot);
        Ok(PostedForm::Tree { id, structure, texts: outline.encode_texts().into() })
    }

    pub fn read(&self, slots: &Slots, posted: PostedForm) -> Result<Form> {
        let (id, structure, texts) = match posted {
            PostedForm::Array { layout, is_on_gpu } => return Ok(Form::Array { layout, is_on_gpu }),
            PostedForm::Tree { id, structure, texts } => (id, structure, texts),
        };
        let known = lock(&self.0).get(&id).map(|known| known.outline.clone());
        let bare = match known {
            Some(bare) => bare,
            None => {
                let outline = Outline::decode(&slots.read_attachment(&structure)?)?;
                self.remember(
                    id,
                    Known { outline: outline.clone(), size_bytes: structure.size_bytes, own: None },
                );
                outline
            }
        };
        bare.with_encoded_texts(&texts).map(Form::Tree)
    }

    pub fn post_parcel(
        &self,
        slots: &Slots,
        parcel: Parcel,
        kept: &mut Vec<Arc<Slot>>,
    ) -> Result<PostedParcel> {
        Ok(PostedParcel { form: self.post(slots, &parcel.form, kept)?, parts: parcel.parts })
    }

    pub fn read_parcel(&self, slots: &Slots, PostedParcel { form, parts }: PostedParcel) -> Result<Parcel> {
        Ok(Parcel { form: self.read(slots, form)?, parts })
    }

    fn remember(&self, id: OutlineId, new: Known) {
        let mut all = lock(&self.0);
        // A loop with one huge tree and a few small ones must not forget them all each round.
        let sizes = all.values().map(|known| known.size_bytes);
        if all.len() >= MAX_KNOWN || sizes.clone().sum::<usize>() - sizes.max().unwrap_or(0) > MAX_KNOWN_BYTES
        {
            all.clear();
        }
        all.insert(id, new);
    }

    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}
