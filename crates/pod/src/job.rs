//! One Job in the cluster, from its creation until it is deleted.

use std::io::BufReader;
use std::net::IpAddr;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use runpen_host::{Error, ErrorKind};
use serde_json::Value;

use crate::cluster::Cluster;
use crate::kubectl::{Kubectl, output_of};
use crate::manifest::{self, JOB_LABEL, Network};

/// Long enough for a cluster to add a node and pull an image.
const START_TIMEOUT: Duration = Duration::from_secs(600);
/// After so long with no pod, the Job's events are asked why.
const NO_POD_INTERVAL: Duration = Duration::from_secs(10);
/// A container that waits for any other reason than these will not start by itself.
const PASSING_REASONS: [&str; 2] = ["ContainerCreating", "PodInitializing"];

/// Dropping it deletes the Job, and so does the end of this process.
pub struct Job {
    name: String,
    kubectl: Kubectl,
    /// Deletes the Job once its input is closed.
    janitor: Child,
}

/// A pod in which a container has started.
pub struct RunningPod {
    pub name: String,
    pub address: Option<IpAddr>,
    pub image_id: String,
}

/// A `kubectl get --watch`, which ends when this is dropped.
struct Watch {
    process: Child,
    pods: Receiver<Value>,
}

impl Job {
    pub fn create(
        cluster: &Cluster,
        network: Network,
        box_mounts: &[Value],
    ) -> Result<Self, Error> {
        let name = format!("runpen-{:012x}", fastrand::u64(..1 << 48));
        let kubectl = cluster.kubectl.clone();
        let delete =
            kubectl.request(&["delete", "job", &name, "--wait=false", "--ignore-not-found"]);
        let janitor = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; exec "$@""#, "runpen-janitor"])
            .arg(delete.get_program())
            .args(delete.get_args())
            // Ctrl-C must not reach it.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;
        let job = Self { name, kubectl, janitor };
        job.kubectl.submit(
            "create",
            &manifest::job(&job.name, &cluster.settings, cluster.ids, network, box_mounts),
        )?;
        Ok(job)
    }

    pub fn wait_for(&self, container: &str) -> Result<RunningPod, Error> {
        let failed =
            |reason: String| Error::new(ErrorKind::Sandbox, "the pod did not start").cause(reason);
        let started = Instant::now();
        let mut watch = self.watch()?;
        let mut newest = Value::Null;
        while started.elapsed() < START_TIMEOUT {
            match watch.pods.recv_timeout(NO_POD_INTERVAL) {
                Ok(pod) => newest = pod,
                Err(RecvTimeoutError::Timeout) if newest.is_null() => {
                    // A quota may have room later.
                    if let Some(refusal) =
                        self.refusal()?.filter(|refusal| !refusal.contains("exceeded quota"))
                    {
                        return Err(failed(refusal));
                    }
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => {
                    // A watch may end at any time. This fails, and says why, if the cluster is gone.
                    output_of(
                        self.kubectl.request(&["get", "pods", "--selector", &self.selector()]),
                        b"",
                    )?;
                    std::thread::sleep(Duration::from_secs(1));
                    watch = self.watch()?;
                }
            }
            if let Some(pod) = running_pod(&newest, container).map_err(failed)? {
                return Ok(pod);
            }
        }
        let conditions = newest["status"]["conditions"].as_array().into_iter().flatten();
        let reason = conditions
            .filter_map(|condition| condition["message"].as_str())
            .next()
            .map(str::to_owned);
        Err(failed(reason.or(self.refusal()?).unwrap_or("it took too long".into())))
    }

    fn selector(&self) -> String {
        format!("{JOB_LABEL}={}", self.name)
    }

    fn watch(&self) -> Result<Watch, Error> {
        let mut command = self.kubectl.request(&[
            "get",
            "pods",
            "--selector",
            &self.selector(),
            "--watch",
            "--output=json",
        ]);
        let mut process =
            command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let (sender, pods) = mpsc::channel();
        if let Some(stdout) = process.stdout.take() {
            let stream = serde_json::Deserializer::from_reader(BufReader::new(stdout)).into_iter();
            std::thread::spawn(move || {
                stream.map_while(Result::ok).try_for_each(|pod| sender.send(pod))
            });
        }
        Ok(Watch { process, pods })
    }

    /// Why the cluster will not make the Job's pod, if it has said so.
    fn refusal(&self) -> Result<Option<String>, Error> {
        let selector =
            format!("--field-selector=involvedObject.name={},reason=FailedCreate", self.name);
        let command = self.kubectl.request(&[
            "get",
            "events",
            &selector,
            "--output=jsonpath={.items[-1:].message}",
        ]);
        Ok(output_of(command, b"").ok().filter(|message| !message.is_empty()))
    }
}

/// `None` while `container` may yet start, and an error once it will not.
fn running_pod(pod: &Value, container: &str) -> Result<Option<RunningPod>, String> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let status = &pod["status"];
    if !pod["metadata"]["deletionTimestamp"].is_null() {
        return Err("it was deleted".into());
    }
    let lists = ["initContainerStatuses", "containerStatuses"].map(|key| status[key].as_array());
    for found in lists.into_iter().flatten().flatten() {
        let state = &found["state"];
        let has_ended = state["terminated"].is_object();
        let problem = if has_ended { &state["terminated"] } else { &state["waiting"] };
        if has_ended
            || problem["reason"].as_str().is_some_and(|reason| !PASSING_REASONS.contains(&reason))
        {
            return Err(format!("{} {}", text(&problem["reason"]), text(&problem["message"]))
                .trim()
                .into());
        }
        if found["name"] == container && state["running"].is_object() {
            let address = text(&status["podIP"]).parse().ok();
            return Ok(Some(RunningPod {
                name: text(&pod["metadata"]["name"]),
                address,
                image_id: text(&found["imageID"]),
            }));
        }
    }
    if status["phase"] == "Failed" {
        return Err(format!("{} {}", text(&status["reason"]), text(&status["message"])));
    }
    Ok(None)
}

impl Drop for Job {
    fn drop(&mut self) {
        // This closes the janitor's input first.
        let _ = self.janitor.wait();
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

#[test]
fn a_pod_is_waited_for_only_while_it_may_start() {
    use serde_json::json;
    let with_state = |state: Value| json!({"status": {"initContainerStatuses": [{"name": "worker", "state": state}]}});
    for (pod, expected) in [
        (Value::Null, Ok(false)),
        (with_state(json!({"waiting": {"reason": "PodInitializing"}})), Ok(false)),
        (with_state(json!({"running": {}})), Ok(true)),
        (
            with_state(json!({"waiting": {"reason": "ErrImagePull", "message": "not found"}})),
            Err("ErrImagePull not found"),
        ),
        (with_state(json!({"waiting": {"reason": "SomethingNew"}})), Err("SomethingNew")),
        (with_state(json!({"terminated": {"reason": "StartError"}})), Err("StartError")),
        (
            json!({"status": {"phase": "Failed", "reason": "Evicted", "message": "low disk"}}),
            Err("Evicted low disk"),
        ),
        (json!({"metadata": {"deletionTimestamp": "now"}}), Err("it was deleted")),
    ] {
        assert_eq!(
            running_pod(&pod, "worker").map(|pod| pod.is_some()),
            expected.map_err(String::from),
            "{pod}"
        );
    }
}
