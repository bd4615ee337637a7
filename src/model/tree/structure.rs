//! The nodes of a tree, without its data, and what follows from them.

use std::sync::OnceLock;

use super::node::{Kind, OwnedStep, Record, Step, TreeArray};
use super::packing::Packing;
use crate::model::array::Layout;
use crate::model::element::Type;
use crate::model::error::{Error, Result, bail, error};
use crate::model::limits::{MAX_DIMENSIONS, MAX_LEAVES, MAX_LEVELS, MAX_TEXT_BYTES};
use crate::model::outline_id::OutlineId;

/// Nodes are numbered as they were added, from the root's 0. So are its arrays, and its texts.
#[derive(Clone, Debug, Default)]
pub struct Structure {
    records: Vec<Record>,
    facts: Vec<Facts>,
    array_nodes: Vec<u32>,
    text_nodes: Vec<u32>,
    /// An empty container is one, and so is a sparse array.
    leaf_count: usize,
    /// Of keys and classes.
    name_bytes: usize,
    index: OnceLock<Result<Index>>,
}

#[derive(Clone, Copy, Debug)]
struct Facts {
    depth: u8,
    child_count: u32,
    /// Its number among the arrays, or the texts.
    item: u32,
}

/// What can be known only of a whole structure.
#[derive(Clone, Debug)]
pub struct Index {
    pub id: OutlineId,
    /// Where each node's children start in the next two.
    starts: Vec<u32>,
    children: Vec<u32>,
    children_by_key: Vec<u32>,
    /// The nodes, each before its children, and those in the order of their keys.
    pub by_path: Vec<u32>,
    /// The arrays, as they are packed.
    pub packed_order: Vec<u32>,
    pub packing: Packing,
}

impl Index {
    /// In the order in which they were added.
    pub fn children(&self, node: usize) -> &[u32] {
        &self.children[self.starts[node] as usize..self.starts[node + 1] as usize]
    }

    pub fn children_by_key(&self, node: usize) -> &[u32] {
        &self.children_by_key[self.starts[node] as usize..self.starts[node + 1] as usize]
    }
}

impl Structure {
    /// That of a plain array.
    pub fn of_array(layout: Layout, is_on_gpu: bool) -> Self {
        let (mut structure, array) = (Self::default(), TreeArray { layout, is_on_gpu, is_number: false });
        structure.add(0, Step::Index(0), "", Kind::Array(array)).expect("one array is within the limits");
        structure
    }

    /// The first node is the root, whose parent and step mean nothing. In a list, the step is the next position.
    pub fn add(&mut self, parent: usize, step: Step, class: &str, kind: Kind) -> Result<usize> {
        let node = self.records.len();
        let (parent, step, depth, is_new_leaf) = match self.facts.get(parent) {
            None if node == 0 => (0, Step::Index(0), 0, true),
            None => bail!(InvalidArgument, "the parent is node {parent}, but the tree has only {node}"),
            Some(&Facts { depth, child_count, .. }) => match &self.records[parent].kind {
                Kind::Map => (parent, step, depth + 1, child_count > 0),
                Kind::List(_) => (parent, Step::Index(child_count.into()), depth + 1, child_count > 0),
                Kind::Sparse(_) if child_count < 2 && matches!(kind, Kind::Array(_)) => {
                    (parent, step, depth, false)
                }
                Kind::Sparse(_) => return Err(self.bad_sparse(parent)),
                leaf => {
                    return Err(
                        self.at(parent, error!(InvalidArgument, "it is {leaf}, which has no children"))
                    );
                }
            },
        };
        let name_bytes =
            self.name_bytes + class.len() + if let Step::Name(name) = step { name.len() } else { 0 };
        check_text_bytes(name_bytes)?;
        if self.leaf_count + usize::from(is_new_leaf) > MAX_LEAVES {
            bail!(
                Limit,
                "the tree has over {MAX_LEAVES} leaves, which is the limit. Put many small values in one array"
            );
        }
        let refusal = match &kind {
            _ if usize::from(depth) > MAX_LEVELS => Some(error!(
                Limit,
                "the tree has over {MAX_LEVELS} levels, which is the limit, or contains itself"
            )),
            Kind::List(shape) | Kind::Sparse(shape) if shape.len() > MAX_DIMENSIONS => {
                Some(error!(Limit, "it has {} dimensions, and the limit is {MAX_DIMENSIONS}", shape.len()))
            }
            Kind::Array(TreeArray { layout, is_number: true, is_on_gpu })
                if layout.element_count() != 1 || *is_on_gpu =>
            {
                Some(error!(InvalidArgument, "a number must be one element in host memory"))
            }
            _ => None,
        };
        if let Some(refusal) = refusal {
            return Err(self.at_child(parent, step, refusal));
        }
        let items = match kind {
            Kind::Array(_) => Some(&mut self.array_nodes),
            Kind::Text => Some(&mut self.text_nodes),
            _ => None,
        };
        let item = items.map_or(0, |nodes| {
            nodes.push(node as u32);
            nodes.len() as u32 - 1
        });
        self.facts.get_mut(parent).into_iter().for_each(|facts| facts.child_count += 1);
        self.facts.push(Facts { depth, child_count: 0, item });
        self.records.push(Record { parent: parent as u32, step: step.into(), class: class.to_owned(), kind });
        (self.name_bytes, self.leaf_count) = (name_bytes, self.leaf_count + usize::from(is_new_leaf));
        self.index.take();
        Ok(node)
    }

    pub fn set_class(&mut self, node: usize, class: &str) -> Result<()> {
        let name_bytes = self.name_bytes - self.records[node].class.len() + class.len();
        check_text_bytes(name_bytes)?;
        (self.name_bytes, self.records[node].class) = (name_bytes, class.to_owned());
        self.index.take();
        Ok(())
    }

    /// A number that no longer fits the description of one becomes an array.
    pub fn set_array(&mut self, array: usize, mut new: TreeArray) {
        new.is_number &= new.layout.element_count() == 1 && !new.is_on_gpu;
        self.records[self.array_nodes[array] as usize].kind = Kind::Array(new);
        self.index.take();
    }

    pub fn node_count(&self) -> usize {
        self.records.len()
    }

    pub fn leaf_count(&self) -> usize {
        self.leaf_count
    }

    pub(super) fn name_bytes(&self) -> usize {
        self.name_bytes
    }

    pub fn kind(&self, node: usize) -> &Kind {
        &self.records[node].kind
    }

    pub fn class(&self, node: usize) -> &str {
        &self.records[node].class
    }

    pub fn parent(&self, node: usize) -> usize {
        self.records[node].parent as usize
    }

    pub fn step(&self, node: usize) -> Step<'_> {
        self.records[node].step.get()
    }

    pub fn child_count(&self, node: usize) -> usize {
        self.facts[node].child_count as usize
    }

    /// An array's number among the arrays, or a text's among the texts.
    pub fn item(&self, node: usize) -> usize {
        self.facts[node].item as usize
    }

    pub fn array_count(&self) -> usize {
        self.array_nodes.len()
    }

    pub fn text_count(&self) -> usize {
        self.text_nodes.len()
    }

    pub fn array_node(&self, array: usize) -> usize {
        self.array_nodes[array] as usize
    }

    #[inline]
    pub fn array(&self, array: usize) -> &TreeArray {
        let Kind::Array(found) = self.kind(self.array_node(array)) else {
            unreachable!("it was added as one")
        };
        found
    }

    pub fn arrays(&self) -> impl Iterator<Item = &TreeArray> + Clone {
        (0..self.array_count()).map(|array| self.array(array))
    }

    /// The array that is all of it, if it says no more than a plain array does.
    pub fn plain_array(&self) -> Option<&TreeArray> {
        match self.kind(0) {
            Kind::Array(array) if !array.is_number && self.class(0).is_empty() => Some(array),
            _ => None,
        }
    }

    /// The child at a step. A name that is no key may spell an index, for callers whose paths are text.
    pub fn child(&self, node: usize, step: Step) -> Result<Option<usize>> {
        let children = self.index()?.children_by_key(node);
        let find = |step| children.binary_search_by(|&child| self.step(child as usize).cmp(&step)).ok();
        let as_index =
            || if let Step::Name(name) = step { find(Step::Index(name.parse().ok()?)) } else { None };
        Ok(find(step).or_else(as_index).map(|at| children[at] as usize))
    }

    /// As a message gives it. The root's is empty.
    pub fn path(&self, node: usize) -> String {
        if node == 0 { String::new() } else { self.child_path(self.parent(node), self.step(node)) }
    }

    /// The same, for a child that need not be there.
    pub fn child_path(&self, parent: usize, step: Step) -> String {
        let mut path = self.path(parent);
        step.write(matches!(self.kind(parent), Kind::List(_)), &mut path);
        path
    }

    /// Puts the node's path in front of an error.
    pub fn at(&self, node: usize, cause: Error) -> Error {
        if node == 0 { cause } else { self.at_child(self.parent(node), self.step(node), cause) }
    }

    pub fn at_child(&self, parent: usize, step: Step, cause: Error) -> Error {
        match self.records.get(parent).map(|record| &record.kind) {
            None => cause,
            Some(Kind::List(_)) if step == Step::Name("") => {
                self.at_child(parent, Step::Index(self.child_count(parent) as i64), cause)
            }
            Some(_) => cause.within(format_args!("at {}", self.child_path(parent, step))),
        }
    }

    /// It fails if the nodes don't make a tree.
    #[inline]
    pub fn index(&self) -> Result<&Index> {
        self.index.get_or_init(|| self.make_index()).as_ref().map_err(Error::clone)
    }

    pub(super) fn encode(&self) -> Vec<u8> {
        let room = Vec::with_capacity(self.name_bytes + 16 * self.records.len());
        postcard::to_extend(&self.records, room).expect("records are plain data")
    }

    fn make_index(&self) -> Result<Index> {
        let count = self.records.len();
        if count == 0 {
            bail!(InvalidArgument, "the tree has no node");
        }
        let mut starts = vec![0; count + 1];
        (0..count).for_each(|node| starts[node + 1] = starts[node] + self.facts[node].child_count);
        let (mut children, mut next) = (vec![0; count - 1], starts.clone());
        for node in 1..count {
            let place = &mut next[self.parent(node)];
            children[*place as usize] = node as u32;
            *place += 1;
        }
        let (mut children_by_key, mut by_path, mut waiting) =
            (children.clone(), Vec::with_capacity(count), vec![0]);
        while let Some(node) = waiting.pop() {
            let own =
                &mut children_by_key[starts[node as usize] as usize..starts[node as usize + 1] as usize];
            own.sort_by_key(|&child| self.step(child as usize));
            self.check_children(node as usize, own)?;
            by_path.push(node);
            waiting.extend(own.iter().rev());
        }
        let arrays = by_path.iter().filter(|&&node| matches!(self.kind(node as usize), Kind::Array(_)));
        let mut packed_order = Vec::from_iter(arrays.map(|&node| self.facts[node as usize].item));
        packed_order.sort_by_key(|&array| self.array(array as usize).layout.element() as u8);
        let packing = Packing::new(&packed_order, [0; 2], |array| {
            let TreeArray { layout, is_on_gpu, .. } = self.array(array);
            (usize::from(*is_on_gpu), layout.element(), layout.element_count())
        })?;
        let id = OutlineId::of(&self.encode());
        Ok(Index { id, starts, children, children_by_key, by_path, packed_order, packing })
    }

    /// `children` are in the order of their keys.
    fn check_children(&self, node: usize, children: &[u32]) -> Result<()> {
        let step = |child: u32| &self.records[child as usize].step;
        if let Some(pair) = children.windows(2).find(|pair| step(pair[0]) == step(pair[1])) {
            return Err(self.at(pair[0] as usize, error!(InvalidArgument, "the key is given twice")));
        }
        let named = |at: usize, name: &str| match self.kind(*children.get(at)? as usize) {
            Kind::Array(array) if *step(children[at]) == OwnedStep::Name(name.into()) => Some(&array.layout),
            _ => None,
        };
        match self.kind(node) {
            Kind::List(shape) if !shape.is_empty() => {
                let (count, wanted) =
                    (children.len(), shape.iter().fold(1, |all: u64, &n| all.saturating_mul(n)));
                let miscounted =
                    || error!(InvalidArgument, "the list has shape {shape:?}, but {count} items");
                if count as u64 == wanted { Ok(()) } else { Err(self.at(node, miscounted())) }
            }
            Kind::Sparse(shape) => match named(0, "indices").zip(named(1, "values")) {
                Some((indices, values))
                    if indices.element() == Type::I64
                        && indices.shape().len() == 2
                        && indices.extent(0) <= shape.len() as u64
                        && indices.extent(1) == values.extent(0) =>
                {
                    Ok(())
                }
                _ => Err(self.bad_sparse(node)),
            },
            _ => Ok(()),
        }
    }

    fn bad_sparse(&self, node: usize) -> Error {
        let rule = "a sparse array has just two arrays: \"indices\", which has int64 elements, a row for each axis \
                    and a column for each entry, and \"values\", which has a row for each entry";
        self.at(node, error!(InvalidArgument, "{rule}"))
    }
}

pub fn check_text_bytes(size_bytes: usize) -> Result<()> {
    if size_bytes > MAX_TEXT_BYTES {
        bail!(Limit, "the tree's text and keys have over {} MiB, which is the limit", MAX_TEXT_BYTES >> 20);
    }
    Ok(())
}
