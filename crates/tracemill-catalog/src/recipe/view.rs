//! One resolved recipe, and the fields that tracemill reads from either of its schemas.

use std::sync::Arc;

use crate::source::{Place, Source};
use crate::yaml::{self, Field, Node};

/// What the later layout takes from the master, and refuses in a recipe.
pub(crate) const BOUND_FIELDS: [[&str; 2]; 5] =
    [["model", "container"], ["model", "path"], ["model", "precision"], ["benchmark", "isl"], ["benchmark", "osl"]];
const GPUS_PER_NODE: u32 = 4;

#[derive(Clone)]
pub struct Recipe {
    pub(crate) source: Arc<Source>,
    /// Selects this variant alone. A plain file has none.
    pub selector: Option<String>,
    pub(crate) node: Node,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    Prefill,
    Decode,
    Aggregated,
}

impl Role {
    pub(crate) const ALL: [Self; 3] = [Self::Prefill, Self::Decode, Self::Aggregated];
    /// The roles that generate tokens.
    pub(crate) const DECODING: [Self; 2] = [Self::Decode, Self::Aggregated];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Prefill => "prefill",
            Self::Decode => "decode",
            Self::Aggregated => "aggregated",
        }
    }

    fn short_name(self) -> &'static str {
        if self == Self::Aggregated { "agg" } else { self.name() }
    }
}

impl Recipe {
    /// The file, from the catalog's root unless it lies outside.
    pub fn file(&self) -> &str {
        &self.source.name
    }

    /// For messages: the file's name, with the selector.
    pub(crate) fn name(&self) -> String {
        let file = crate::tree::split(self.file()).1;
        self.selector.as_ref().map_or_else(|| file.to_owned(), |selector| format!("{file}:{selector}"))
    }

    /// The recipe as a plain file.
    pub fn to_yaml(&self) -> String {
        yaml::block(&self.node)
    }

    pub fn to_json(&self) -> serde_json::Value {
        self.node.to_json()
    }

    /// The recipe without what differs between the points of one curve.
    pub(crate) fn deployment(&self) -> Node {
        let of_the_point: [&[&str]; 4] = [
            &["name"],
            &["benchmark", "concurrencies"],
            &["benchmark", "env", "CONC"],
            &["benchmark", "env", "CONC_LIST"],
        ];
        of_the_point.iter().fold(self.node.clone(), |node, path| node.with(path, None))
    }

    pub(crate) fn place(&self, node: &Node) -> Place {
        self.source.at(node.line)
    }

    /// `roles.ROLE.NAME` in the second schema, else `resources.ROLE_NAME`.
    fn resource(&self, role: Role, name: &str) -> Option<&Node> {
        let role = role.short_name();
        let is_named = |field: &&Field| field.name.split_once('_') == Some((role, name)) && !field.node.is_null();
        let first_schema = || Some(&self.node.get("resources")?.fields().iter().find(is_named)?.node);
        self.node.at(&["roles", role, name]).or_else(first_schema)
    }

    pub(crate) fn nodes(&self, role: Role) -> Option<&Node> {
        self.resource(role, "nodes")
    }

    pub(crate) fn workers(&self, role: Role) -> Option<&Node> {
        self.resource(role, "workers")
    }

    pub(crate) fn has_role(&self, role: Role) -> bool {
        self.nodes(role).is_some() || self.node.at(&["roles", role.short_name()]).is_some()
    }

    pub(crate) fn is_disaggregated(&self) -> bool {
        self.has_role(Role::Prefill) || self.has_role(Role::Decode)
    }

    /// 0 for a role that shares the prefill nodes.
    pub(crate) fn node_count(&self, role: Role) -> Option<u32> {
        let nodes = self.nodes(role)?;
        if nodes.text() == Some("colocate") { Some(0) } else { nodes.loose_count() }
    }

    pub(crate) fn gpus_per_node(&self) -> Option<u32> {
        self.node.at(&["resources", "gpus_per_node"]).and_then(Node::loose_count)
    }

    /// The GPUs of one worker, with the value that they follow from.
    pub(crate) fn worker_gpus(&self, role: Role) -> Option<(u64, &Node)> {
        let name = role.short_name();
        let stated = self
            .node
            .at(&["roles", name, "gpus"])
            .or_else(|| self.node.at(&["resources", &format!("gpus_per_{name}")]));
        if let Some(stated) = stated {
            return Some((stated.loose_count()?.into(), stated));
        }
        match self.node_count(role)? {
            0 if role == Role::Decode => self.worker_gpus(Role::Prefill),
            nodes => {
                let gpus = u64::from(nodes) * u64::from(self.gpus_per_node().unwrap_or(GPUS_PER_NODE));
                Some((gpus.checked_div(self.workers(role)?.loose_count()?.into())?, self.nodes(role)?))
            }
        }
    }

    /// An engine argument, spelt with hyphens or with underscores.
    pub(crate) fn argument(&self, role: Role, name: &str) -> Option<&Node> {
        let first_schema = |engine| self.node.at(&["backend", engine, role.name()]);
        let arguments = self.node.at(&["roles", role.short_name(), "args"]);
        let arguments = arguments
            .or_else(|| ["vllm_config", "sglang_config", "trtllm_config"].into_iter().find_map(first_schema))?;
        arguments.get(name).or_else(|| arguments.get(&name.replace('-', "_")))
    }

    /// A variable as the role's workers see it.
    pub(crate) fn variable(&self, role: Role, name: &str) -> Option<&Node> {
        self.variables(role).and_then(|variables| variables.get(name)).or_else(|| self.node.at(&["environment", name]))
    }

    pub(crate) fn has_role_variables(&self) -> bool {
        Role::ALL.into_iter().any(|role| self.variables(role).is_some())
    }

    fn variables(&self, role: Role) -> Option<&Node> {
        let first_schema = || self.node.at(&["backend", &format!("{}_environment", role.name())]);
        self.node.at(&["roles", role.short_name(), "env"]).or_else(first_schema)
    }

    /// A copy with an engine argument set or removed, under the spelling that the recipe uses.
    pub(crate) fn with_argument(&self, role: Role, name: &str, value: Option<&str>) -> Self {
        let first_schema =
            ["vllm_config", "sglang_config", "trtllm_config"].map(|engine| ["backend", engine, role.name()]);
        let mut tables = [["roles", role.short_name(), "args"]].into_iter().chain(first_schema);
        let Some((path, table)) = tables.find_map(|path| Some((path, self.node.at(&path)?))) else {
            return self.clone();
        };
        let underscored = name.replace('-', "_");
        let name = if table.get(&underscored).is_some() { &*underscored } else { name };
        let value = value.map(|text| Node::of_text(text, table.line));
        Self { node: self.node.with(&[&path[..], &[name]].concat(), value), ..self.clone() }
    }

    /// A copy with a variable set or removed for the role's workers.
    pub(crate) fn with_variable(&self, role: Role, name: &str, value: Option<&str>) -> Self {
        let block = format!("{}_environment", role.name());
        let own = match self.node.get("roles") {
            Some(_) => vec!["roles", role.short_name(), "env", name],
            None => vec!["backend", &*block, name],
        };
        let node = self.node.with(&["environment", name], None);
        Self { node: node.with(&own, value.map(|text| Node::of_text(text, node.line))), ..self.clone() }
    }

    /// The concurrency that a single-node variant is tied to.
    pub(crate) fn tied_concurrency(&self) -> Option<u32> {
        self.node.at(&["benchmark", "env", "CONC"])?.loose_count()
    }

    /// The nodes of the whole job, if every role states its own.
    pub(crate) fn total_nodes(&self) -> Option<u64> {
        let roles: Vec<Role> = Role::ALL.into_iter().filter(|&role| self.has_role(role)).collect();
        let for_roles: u64 = roles.iter().map(|&role| self.node_count(role).map(u64::from)).sum::<Option<_>>()?;
        let is = |path: &[&str]| self.node.at(path).and_then(Node::flag);
        let is_dedicated = |part: &Node| part.at(&["placement", "node"]).and_then(Node::text) == Some("dedicated");
        let services = self.node.get("services").map(Node::items).unwrap_or_default().iter();
        let services = services.filter(|service| service.get("enabled").and_then(Node::flag) != Some(false));
        let for_services: u64 = services.clone().filter_map(|s| s.get("nodes")?.loose_count()).map(u64::from).sum();
        let mut discovery =
            services.filter(|service| matches!(service.get("type").and_then(Node::text), Some("etcd" | "nats")));
        let dedicated = [
            self.node.get("frontend").is_some_and(is_dedicated) || is(&["frontend", "dedicated_node"]) == Some(true),
            self.node.get("benchmark").is_some_and(is_dedicated)
                || is(&["benchmark", "client_dedicated_node"]) == Some(true),
            discovery.any(is_dedicated) || is(&["infra", "etcd_nats_dedicated_node"]) == Some(true),
        ];
        let dedicated = dedicated.into_iter().map(u64::from).sum::<u64>();
        let shared = is(&["benchmark", "colocate_with_frontend"]) != Some(false);
        (!roles.is_empty()).then_some(for_roles + for_services + if shared { dedicated.min(1) } else { dedicated })
    }
}
