//! Choosing how each array of a value is folded: its operation, and the types of its running values and its result.
//!
//! In a tree, a mean or weighted sum of integers and a mean of logicals keep their type. The work is done in
//! `double`, and the result is rounded and clamped. A sum of logicals is `double` there too. A number can meet any
//! type, and the result has one that takes both. A map of operations that meets a list covers each item, and an
//! operation with no branch is an error. A total's sum of integers takes no weight unless the total has a
//! floating-point type.

use super::element::Type;
use super::error::{Result, bail, error};
use super::fold::{Arithmetic, Fold, Op};
use super::fold_rule::FoldRule;
use super::quoted::Quoted;
use super::tree::{Kind, Outline, Structure};

/// All that a caller can say about how to fold a value.
#[derive(Clone)]
pub struct Recipe {
    pub arithmetic: Arithmetic,
    /// With `Op::ByBranch`: a tree whose leaves name operations.
    pub operations: Option<Outline>,
    /// Whether sums are weighted, which makes those of integers fractional.
    pub is_weighted: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    Alone,
    ArrayInTree,
    NumberInTree,
}

impl Recipe {
    /// Checks what can be checked without a value.
    pub fn new(arithmetic: Arithmetic, operations: Option<Outline>, is_weighted: bool) -> Result<Self> {
        let ops = match (&operations, arithmetic.op) {
            (Some(tree), Op::ByBranch) => {
                let nodes =
                    (0..tree.structure.node_count()).filter(|&node| tree.structure.child_count(node) == 0);
                nodes.map(|node| named_op(tree, node)).collect::<Result<Vec<_>>>()?
            }
            (None, Op::ByBranch) => {
                bail!(InvalidArgument, "each branch is to have an operation, but none was given")
            }
            (Some(_), op) => {
                bail!(InvalidArgument, "operations for branches were given, and also {op} for all of them")
            }
            (None, op) => vec![op],
        };
        if is_weighted && !ops.iter().any(|op| op.takes_weights()) {
            bail!(InvalidArgument, "only a sum or a mean can have weights, and this is a {}", ops[0]);
        }
        if let Some(element) = arithmetic.element().filter(|it| it.is_float8() || *it == Type::Bool) {
            bail!(InvalidArgument, "{element} values can't hold a reduction. Choose a wider type");
        }
        Ok(Self { arithmetic, operations, is_weighted })
    }

    /// One for each array of `value`, among values that are all like it.
    pub fn own_rules(&self, value: &Outline) -> Result<Vec<FoldRule>> {
        self.rules(value, |array| {
            let own = value.structure.array(array);
            (own.layout.element(), own.is_number)
        })
    }

    /// One for each array of `value`. `met` gives the type in which its sources meet, and whether all are numbers.
    pub fn rules(&self, value: &Outline, met: impl Fn(usize) -> (Type, bool)) -> Result<Vec<FoldRule>> {
        let structure = &*value.structure;
        refuse_sparse(structure)?;
        let ops = self.operations.as_ref().map(|operations| ops_of_nodes(operations, value)).transpose()?;
        let is_in_tree = structure.node_count() > 1;
        // Most arrays of a model are folded as the one before.
        let mut last = None;
        let mut rules = Vec::with_capacity(structure.array_count());
        for array in 0..structure.array_count() {
            let node = structure.array_node(array);
            let unnamed =
                || error!(InvalidArgument, "no operation was given for it, or for a branch that it is in");
            let op = ops.as_ref().map_or(Some(self.arithmetic.op), |ops| ops[node]).ok_or_else(unnamed);
            let (element, is_number) = met(array);
            let role = match (is_in_tree, is_number) {
                (false, _) => Role::Alone,
                (true, false) => Role::ArrayInTree,
                (true, true) => Role::NumberInTree,
            };
            let given = (op.map_err(|cause| structure.at(node, cause))?, element, role);
            let rule = match last {
                Some((same, rule)) if same == given => rule,
                _ => self.rule_as(given.0, element, role).map_err(|cause| structure.at(node, cause))?,
            };
            last = Some((given, rule));
            rules.push(rule);
        }
        Ok(rules)
    }

    /// For a plain array.
    pub fn rule(&self, source: Type) -> Result<FoldRule> {
        self.rule_as(self.arithmetic.op, source, Role::Alone)
    }

    fn rule_as(&self, op: Op, source: Type, role: Role) -> Result<FoldRule> {
        let Arithmetic { saturate, omit_nan, .. } = self.arithmetic;
        let (op, omit_nan) = match op {
            Op::NanSum | Op::NanMean => (op.without_nan(), true),
            op => (op, omit_nan && matches!(op, Op::Min | Op::Max)),
        };
        let plain = Fold::new(op, source, saturate, omit_nan)?;
        let widened = match self.arithmetic.element().map(|wanted| (wanted, source.widened_to(wanted))) {
            Some((wanted, None)) if role == Role::Alone => {
                bail!(
                    InvalidArgument,
                    "{source} values don't all fit in {wanted} elements. Choose a wider type"
                )
            }
            other => other.and_then(|(_, widened)| widened),
        };
        let is_fractional = op == Op::Mean || (op == Op::Sum && self.is_weighted);
        let result = match widened {
            Some(widened) => widened,
            // So that a model can be averaged in place, with its counters and masks. A number has no such need.
            None if role == Role::ArrayInTree
                && is_fractional
                && (source != Type::Bool || op == Op::Mean) =>
            {
                source
            }
            None if is_fractional && !source.is_float() => Type::F64,
            None => plain.result(),
        };
        let accumulator = match result {
            Type::F16 | Type::Bf16 => Type::F32,
            integer if is_fractional && !integer.is_float() => Type::F64,
            other => other,
        };
        Fold::new(op, accumulator, saturate, omit_nan)?;
        Ok(FoldRule { op, saturate, omit_nan, accumulator, result })
    }
}

pub fn refuse_sparse(structure: &Structure) -> Result<()> {
    let sparse = (0..structure.node_count()).find(|&node| matches!(structure.kind(node), Kind::Sparse(_)));
    sparse.map_or(Ok(()), |node| {
        let cause = error!(
            InvalidArgument,
            "sparse arrays can't be combined here. Import them, and add or join them"
        );
        Err(structure.at(node, cause))
    })
}

pub fn check_weights(weights: &[f64], count: usize) -> Result<()> {
    if weights.len() != count {
        bail!(InvalidArgument, "{} weights were given for {count} values", weights.len());
    }
    match weights.iter().position(|weight| !(weight.is_finite() && *weight >= 0.0)) {
        Some(at) => {
            let which =
                if count == 1 { "the weight".to_owned() } else { format!("weight {} of {count}", at + 1) };
            bail!(InvalidArgument, "{which} is {}, but weights must be finite and not negative", weights[at])
        }
        None => Ok(()),
    }
}

fn named_op(operations: &Outline, node: usize) -> Result<Op> {
    let named = match operations.structure.kind(node) {
        Kind::Text => {
            let name = operations.text(node);
            Op::parse(name).ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "{} is not sum, prod, min, max, mean, nansum or nanmean",
                    Quoted(name)
                )
            })
        }
        other => Err(error!(InvalidArgument, "it is {other}, not the name of an operation")),
    };
    named.map_err(|cause| operations.structure.at(node, cause).within("the operations"))
}

/// An operation covers its whole branch. A map of them that meets a list covers each item, as of a struct array.
fn ops_of_nodes(operations: &Outline, value: &Outline) -> Result<Vec<Option<Op>>> {
    let (given, own) = (&*operations.structure, &*value.structure);
    let (mut ops, mut waiting) = (vec![None; own.node_count()], vec![(0, 0)]);
    while let Some((op_node, node)) = waiting.pop() {
        let children = given.index()?.children(op_node);
        let Some(&first) = children.first() else {
            ops[node] = Some(named_op(operations, op_node)?);
            continue;
        };
        let is_of_items = *given.kind(op_node) == Kind::Map
            && matches!(own.kind(node), Kind::List(_))
            && own.child(node, given.step(first as usize))?.is_none();
        if is_of_items {
            waiting.extend(own.index()?.children(node).iter().map(|&item| (op_node, item as usize)));
            continue;
        }
        for step_node in children.iter().map(|&child| child as usize) {
            let step = given.step(step_node);
            let lacking = || value.lacks(node, step).within("the operations don't fit the values");
            waiting.push((step_node, own.child(node, step)?.ok_or_else(lacking)?));
        }
    }
    (1..own.node_count()).for_each(|node| ops[node] = ops[node].or(ops[own.parent(node)]));
    Ok(ops)
}
