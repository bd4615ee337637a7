//! The memory behind the package's arrays, which tensors that are made from them share.

use std::ops::Deref;
use std::sync::Arc;

use gpuferry::{Array, Buffer, Layout, Leaf, Place, RawArray, Result, Source, Target, Tree};

use crate::capture;

/// It may be dropped on any thread, without the GIL, or after Python has shut down.
pub enum Owner {
    Result(Array),
    Buffer(OpenBuffer),
    /// One array of a buffer that holds a tree.
    Within(Arc<Owner>, Elements),
}

impl Owner {
    /// It fails if a fork or a reset has ended the memory.
    pub fn elements(&self) -> Result<Elements> {
        match self {
            Owner::Result(array) => array.raw().map(Elements::from),
            Owner::Buffer(buffer) => buffer.raw().map(Elements::from),
            Owner::Within(whole, elements) => {
                whole.buffer().map_or(Ok(()), Buffer::check_alive).map(|()| elements.clone())
            }
        }
    }

    pub fn buffer(&self) -> Option<&Buffer> {
        if let Owner::Buffer(buffer) = self { Some(buffer) } else { None }
    }
}

impl From<Buffer> for Owner {
    fn from(buffer: Buffer) -> Self {
        Owner::Buffer(OpenBuffer(Some(buffer)))
    }
}

/// Dropping it closes it.
pub struct OpenBuffer(Option<Buffer>);

impl Deref for OpenBuffer {
    type Target = Buffer;

    fn deref(&self) -> &Buffer {
        self.0.as_ref().expect("only the drop takes it")
    }
}

impl Drop for OpenBuffer {
    fn drop(&mut self) {
        self.0.take().into_iter().for_each(capture::close);
    }
}

/// Where the elements of any array lie. It owns nothing.
#[derive(Clone)]
pub struct Elements {
    pub address: usize,
    pub place: Place,
    pub layout: Layout,
    /// In elements. `None` if it is dense.
    pub strides: Option<Vec<i64>>,
}

impl From<RawArray> for Elements {
    fn from(RawArray { data, place, layout }: RawArray) -> Self {
        Self { address: data as usize, place, layout, strides: None }
    }
}

impl Leaf for Elements {
    fn describe(&self) -> Result<(Layout, Place)> {
        Ok((self.layout.clone(), self.place))
    }
}

impl Elements {
    fn raw(&self) -> RawArray {
        RawArray { data: self.address as *mut _, place: self.place, layout: self.layout.clone() }
    }

    /// # Safety
    /// The memory's owner is kept while the result lasts. As with any extension, Python code that changes the array
    /// meanwhile gets a mix of values.
    pub unsafe fn source(&self) -> Source<'_> {
        // SAFETY: the caller's promise.
        unsafe { Source::from_raw(self.raw(), self.strides.as_deref()) }
    }

    /// # Safety
    /// The same, and the owner allows writing.
    pub unsafe fn target(&self) -> Target<'_> {
        // SAFETY: the caller's promise.
        unsafe { Target::from_raw(self.raw(), self.strides.as_deref()) }
    }
}

/// An array, or a tree of them.
pub enum Value<A> {
    Array(A),
    Tree(Tree<A>),
}

impl Value<Elements> {
    /// # Safety
    /// As for [`Elements::source`], for each array.
    pub unsafe fn sources(&self) -> Result<Value<Source<'_>>> {
        // SAFETY: the caller's promise.
        unsafe {
            Ok(match self {
                Value::Array(elements) => Value::Array(elements.source()),
                Value::Tree(tree) => Value::Tree(lend(tree, |elements| elements.source())?),
            })
        }
    }
}

/// # Safety
/// `convert` keeps an array's layout, place and strides.
unsafe fn lend<'a, B: Leaf>(
    tree: &'a Tree<Elements>,
    convert: impl Fn(&'a Elements) -> B,
) -> Result<Tree<B>> {
    // An array with strides may turn out to be dense in the other order.
    if tree.arrays().iter().any(|elements| elements.strides.is_some()) {
        return tree.map(|_, elements| Ok(convert(elements)));
    }
    // SAFETY: the caller's promise, and an array with no strides is described by its layout and place.
    Ok(unsafe { tree.with_arrays_alike(tree.arrays().iter().map(convert).collect()) })
}

impl<A: Leaf> Value<A> {
    pub fn has_gpu_array(&self) -> bool {
        let arrays = match self {
            Value::Array(array) => std::slice::from_ref(array),
            Value::Tree(tree) => tree.arrays(),
        };
        arrays.iter().any(|array| array.describe().is_ok_and(|(_, place)| place != Place::Host))
    }
}

impl Value<Source<'_>> {
    pub fn as_source(&self) -> Source<'_> {
        match self {
            Value::Array(array) => array.clone(),
            Value::Tree(tree) => tree.into(),
        }
    }
}

/// Makes a target each time that a call is begun or resumed.
pub struct Targets<'a>(Filled<'a>);

enum Filled<'a> {
    Array(&'a Elements),
    Tree(Tree<Target<'a>>),
}

impl<'a> Targets<'a> {
    /// # Safety
    /// As for [`Elements::target`], for each array.
    pub unsafe fn new(value: &'a Value<Elements>) -> Result<Self> {
        Ok(Self(match value {
            Value::Array(elements) => Filled::Array(elements),
            // SAFETY: the caller's promise.
            Value::Tree(tree) => Filled::Tree(unsafe { lend(tree, |elements| elements.target()) }?),
        }))
    }

    pub fn as_target(&mut self) -> Target<'_> {
        match &mut self.0 {
            // SAFETY: `new` was promised so.
            Filled::Array(elements) => unsafe { elements.target() },
            Filled::Tree(tree) => tree.into(),
        }
    }
}
