//! What an array is: its element type, order, shape and place.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize, Serializer};

use super::element::Type;
use super::error::{Error, Result, bail};
use super::limits::MAX_DIMENSIONS;
use super::shape::Shape;

/// How the elements of a dense array lie in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Order {
    /// The first index varies fastest, as in MATLAB.
    ColumnMajor = 0,
    /// The last index varies fastest, as in C.
    RowMajor = 1,
}

impl Order {
    pub(crate) fn other(self) -> Order {
        match self {
            Order::ColumnMajor => Order::RowMajor,
            Order::RowMajor => Order::ColumnMajor,
        }
    }
}

impl Display for Order {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Order::ColumnMajor => "column-major",
            Order::RowMajor => "row-major",
        })
    }
}

/// Type, order and shape. Its size is known to fit in an address space, also when it was decoded.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "(Type, Order, Vec<u64>)")]
pub struct Layout {
    element: Type,
    order: Order,
    #[serde(serialize_with = "serialize_shape")]
    shape: Shape,
    /// A call on a tree asks for each leaf's size many times.
    #[serde(skip)]
    element_count: usize,
}

impl Layout {
    /// There may be up to 32 dimensions.
    pub fn new(element: Type, order: Order, shape: impl Into<Vec<u64>>) -> Result<Self> {
        Self::of_extents(element, order, &shape.into())
    }

    /// The same, with no allocation for the usual shapes.
    #[doc(hidden)]
    #[inline]
    pub fn of_extents(element: Type, order: Order, extents: &[u64]) -> Result<Self> {
        Self::checked(element, order, extents.into())
    }

    #[inline]
    fn checked(element: Type, order: Order, shape: Shape) -> Result<Self> {
        if shape.len() > MAX_DIMENSIONS {
            bail!(Limit, "the array has {} dimensions, and the limit is {MAX_DIMENSIONS}", shape.len());
        }
        let count = shape.iter().fold(1, |count: u64, &extent| count.saturating_mul(extent));
        let layout = Self { element, order, shape, element_count: count as usize };
        let fits = |extent: &u64| isize::try_from(*extent).is_ok();
        if !fits(&count.saturating_mul(element.size_bytes() as u64)) || !layout.shape.iter().all(fits) {
            bail!(InvalidArgument, "the size of a {layout} array overflows the address space");
        }
        Ok(layout)
    }

    pub(crate) fn with_element(&self, element: Type) -> Result<Self> {
        Self::checked(element, self.order, self.shape.clone())
    }

    pub(crate) fn with_order(&self, order: Order) -> Self {
        Self { order, ..self.clone() }
    }

    /// False if its elements lie the same in both orders, as a vector's do.
    pub(crate) fn order_matters(&self) -> bool {
        !self.is_empty() && self.shape.iter().filter(|&&extent| extent > 1).count() > 1
    }

    /// That of the first whose order matters.
    pub(crate) fn leading_order(layouts: &[&Layout]) -> Option<Order> {
        layouts.iter().find(|layout| layout.order_matters()).map(|layout| layout.order)
    }

    /// The type of its elements.
    pub fn element(&self) -> Type {
        self.element
    }

    /// How they lie.
    pub fn order(&self) -> Order {
        self.order
    }

    /// The length along each axis.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The length along `axis`, which is 1 past the last dimension.
    pub(crate) fn extent(&self, axis: usize) -> u64 {
        self.shape.get(axis).copied().unwrap_or(1)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.element_count == 0
    }

    /// The product of those lengths.
    pub fn element_count(&self) -> usize {
        self.element_count
    }

    /// Of all the elements.
    pub fn size_bytes(&self) -> usize {
        self.element_count() * self.element.size_bytes()
    }

    /// Compares shapes, not counting trailing dimensions of 1.
    pub(crate) fn same_shape(&self, other: &Layout) -> bool {
        self.shape == other.shape
            || (0..self.shape.len().max(other.shape.len()))
                .all(|axis| self.extent(axis) == other.extent(axis))
    }

    /// Checks that a target with this layout fits `what`, which has `expected`.
    pub(crate) fn check_takes(&self, expected: &Layout, any_order: bool, what: impl Display) -> Result<()> {
        if self.element != expected.element || !self.same_shape(expected) {
            bail!(Mismatch, "{what} is {expected}, but the target is {self}");
        }
        if self.order != expected.order && !any_order {
            bail!(Mismatch, "{what} is {}, but the target is {}", expected.order, self.order);
        }
        Ok(())
    }

    /// The shape as people write it: `512x511`.
    #[doc(hidden)]
    pub fn shape_text(&self) -> String {
        match self.shape.is_empty() {
            true => "scalar".into(),
            false => self.shape.iter().map(u64::to_string).collect::<Vec<_>>().join("x"),
        }
    }
}

fn serialize_shape<S: Serializer>(shape: &[u64], serializer: S) -> Result<S::Ok, S::Error> {
    shape.serialize(serializer)
}

impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { element, order, shape, .. } = self;
        f.debug_struct("Layout")
            .field("element", element)
            .field("order", order)
            .field("shape", &&shape[..])
            .finish()
    }
}

impl TryFrom<(Type, Order, Vec<u64>)> for Layout {
    type Error = Error;

    fn try_from((element, order, shape): (Type, Order, Vec<u64>)) -> Result<Self> {
        Self::new(element, order, shape)
    }
}

impl Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.element, self.shape_text())
    }
}

/// Where an address is valid in this process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// In the memory of the CPU.
    Host,
    /// A CUDA ordinal, which means nothing in another process.
    Gpu(u32),
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Place::Host => f.write_str("the host"),
            Place::Gpu(ordinal) => write!(f, "GPU {ordinal}"),
        }
    }
}

/// A dense array in this process. It owns nothing.
#[derive(Clone, Debug)]
pub(crate) struct Array {
    pub address: usize,
    pub place: Place,
    pub layout: Layout,
}
