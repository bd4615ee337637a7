//! What a rank posts for a round.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::call::Call;
use super::member::Member;
use super::page::Turnout;
use super::value::{Form, Parcel, PostedForm, PostedParcel};
use crate::memory::Slot;
use crate::model::{Arithmetic, Error, Location, Result};

/// A rank's entry, or why it has none.
pub type Post = Result<Entry, Error>;

/// As it is used, or with the posted types as it travels.
#[derive(Serialize, Deserialize)]
pub struct Entry<P = Parcel, F = Form> {
    pub terms: Terms,
    pub values: Vec<P>,
    pub target: Option<F>,
    /// The tree of each branch's operation.
    pub operations: Option<F>,
}

#[derive(Serialize, Deserialize)]
pub struct Terms {
    pub call: Call,
    /// Of a fold.
    pub arithmetic: Option<Arithmetic>,
    pub weight: Option<f64>,
    pub any_order: bool,
    pub staging: Staging,
    /// Later arrivals have higher numbers.
    pub arrival: u64,
    /// It is the first such fold from this block.
    pub is_cold: bool,
}

/// How a rank has made its values ready.
#[derive(Serialize, Deserialize)]
pub enum Staging {
    Whole,
    /// It has put the first piece in its ring. The first rank also has a ring for the results.
    Pieces {
        ring: Location,
        results: Option<Location>,
    },
    /// Not at all, since it doesn't yet know the other ranks' GPUs.
    Undecided,
}

type Posted = Result<Entry<PostedParcel, PostedForm>, Error>;

impl Member {
    /// Gives the slots that must be kept for as long as anybody may read the post.
    pub(super) fn write_post(&self, turnout: &Turnout, post: Post) -> Result<Vec<Arc<Slot>>> {
        let (forms, slots, mut kept) = (&self.forms, &self.slots, Vec::new());
        let posted: Posted = match post {
            Ok(Entry { terms, values, target, operations }) => {
                let values = values.into_iter().map(|parcel| forms.post_parcel(slots, parcel, &mut kept));
                let values = values.collect::<Result<_>>()?;
                let mut post =
                    |form: Option<Form>| form.map(|form| forms.post(slots, &form, &mut kept)).transpose();
                Ok(Entry { terms, values, target: post(target)?, operations: post(operations)? })
            }
            Err(cause) => Err(cause),
        };
        kept.extend(slots.write(&turnout.post, &posted)?.map(Arc::new));
        Ok(kept)
    }

    pub(super) fn read_post(&self, turnout: &Turnout) -> Result<Post> {
        let (forms, slots) = (&self.forms, &self.slots);
        let posted: Posted = slots.read(&turnout.post)?;
        let Entry { terms, values, target, operations } = match posted {
            Ok(entry) => entry,
            Err(cause) => return Ok(Err(cause)),
        };
        let values =
            values.into_iter().map(|parcel| forms.read_parcel(slots, parcel)).collect::<Result<_>>()?;
        let read = |form: Option<PostedForm>| form.map(|form| forms.read(slots, form)).transpose();
        Ok(Ok(Entry { terms, values, target: read(target)?, operations: read(operations)? }))
    }
}
