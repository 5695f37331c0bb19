//! The objects that runpen gives a cluster: a Job for each pod, and one NetworkPolicy.

use serde_json::{Value, json};

use crate::cluster::PodSettings;
use crate::protocol::{FILES_VOLUME, READY};

pub const WORKER_CONTAINER: &str = "worker";
pub const BOX_CONTAINER: &str = "box";
/// The names of the two volumes.
pub const FILES: &str = "files";
pub const BINARY: &str = "binary";
/// Its value is the name of the pod's Job.
pub const JOB_LABEL: &str = "runpen/job";
/// The policy holds for the pods that have this label, with the value of [`Network::Closed`].
pub const NETWORK_LABEL: &str = "runpen/network";
const MANAGER_LABEL: &str = "app.kubernetes.io/managed-by";

#[derive(Clone, Copy)]
pub enum Network {
    Closed,
    /// Only for the pods that find out whether the policy is enforced. No agent runs in them.
    Open,
}

impl Network {
    pub fn label(self) -> &'static str {
        match self {
            Self::Closed => "closed",
            Self::Open => "open",
        }
    }
}

/// With no rule for either direction, it allows no connection. `kubectl exec` does not use the pod's network.
pub fn network_policy() -> Value {
    json!({
        "apiVersion": "networking.k8s.io/v1",
        "kind": "NetworkPolicy",
        "metadata": {"name": "runpen-closed", "labels": {MANAGER_LABEL: "runpen"}},
        "spec": {
            "podSelector": {"matchLabels": {NETWORK_LABEL: Network::Closed.label()}},
            "policyTypes": ["Ingress", "Egress"],
        },
    })
}

/// Policies add up, so any with a rule for egress opens a pod that it selects.
pub fn may_let_pods_out(policy: &Value) -> bool {
    let may_be_ours = |(name, value): (&String, &Value)| match name.as_str() {
        MANAGER_LABEL => value == "runpen",
        _ => {
            name.starts_with("runpen/")
                || name.ends_with("job-name")
                || name.ends_with("controller-uid")
        }
    };
    let mut labels = policy["spec"]["podSelector"]["matchLabels"].as_object().into_iter().flatten();
    policy["spec"]["egress"].as_array().is_some_and(|rules| !rules.is_empty())
        && labels.all(may_be_ours)
}

/// A Job of one pod, which passes the `restricted` Pod Security level. `box_mounts` are volume mounts.
pub fn job(
    name: &str,
    settings: &PodSettings,
    (uid, gid): (u32, u32),
    network: Network,
    box_mounts: &[Value],
) -> Value {
    let seconds = settings.deadline.as_secs();
    let labels = json!({MANAGER_LABEL: "runpen", JOB_LABEL: name, NETWORK_LABEL: network.label()});
    let container = |name: &str, mounts: &[Value], resources: Value| {
        json!({
            "name": name,
            "image": settings.image,
            "command": ["sleep", seconds.to_string()],
            "workingDir": "/",
            "volumeMounts": mounts,
            "resources": resources,
            "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
        })
    };
    let worker_mounts = [
        json!({"name": FILES, "mountPath": FILES_VOLUME}),
        json!({"name": BINARY, "mountPath": runpen_guest::BOX_FOLDER}),
    ];
    let worker_resources =
        json!({"requests": {"cpu": "50m", "memory": "64Mi"}, "limits": {"memory": "1Gi"}});
    // As a sidecar, it holds the box back until the files that the box mounts are there.
    let mut worker = container(WORKER_CONTAINER, &worker_mounts, worker_resources);
    worker["restartPolicy"] = "Always".into();
    worker["startupProbe"] = json!({
        "exec": {"command": ["test", "-e", format!("{FILES_VOLUME}/{READY}")]},
        "periodSeconds": 1,
        "timeoutSeconds": 10,
        "failureThreshold": seconds,
    });
    let box_resources = json!({
        "requests": {"cpu": settings.cpu, "memory": settings.memory},
        "limits": {"memory": settings.memory},
    });
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": labels},
        "spec": {
            // Only the client can start a trial again.
            "backoffLimit": 0,
            "activeDeadlineSeconds": seconds,
            "ttlSecondsAfterFinished": 10,
            "template": {
                "metadata": {"labels": labels},
                "spec": {
                    "restartPolicy": "Never",
                    "terminationGracePeriodSeconds": 1,
                    "automountServiceAccountToken": false,
                    "enableServiceLinks": false,
                    "securityContext": {
                        "runAsNonRoot": true,
                        "runAsUser": uid,
                        "runAsGroup": gid,
                        "seccompProfile": {"type": "RuntimeDefault"},
                    },
                    "volumes": [{"name": FILES, "emptyDir": {}}, {"name": BINARY, "emptyDir": {}}],
                    "initContainers": [worker],
                    "containers": [container(BOX_CONTAINER, box_mounts, box_resources)],
                },
            },
        },
    })
}

#[test]
fn another_policy_counts_unless_it_surely_selects_other_pods() {
    let allowing = |selector: Value| json!({"spec": {"podSelector": selector, "egress": [{}]}});
    assert!(!may_let_pods_out(&network_policy()));
    assert!(!may_let_pods_out(&allowing(json!({"matchLabels": {"app": "shop"}}))));
    assert!(may_let_pods_out(&allowing(json!({}))));
    assert!(may_let_pods_out(&allowing(
        json!({"matchExpressions": [{"key": "app", "operator": "DoesNotExist"}]})
    )));
}
