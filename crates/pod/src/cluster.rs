//! [`Cluster`]: all that is needed to start a pod, worked out once for many trials.

use std::path::PathBuf;
use std::time::Duration;

use runpen_guest::ImageContents;
use runpen_sandbox::Image;
use runpen_store::{Gap, GapKind, StoredImage};
use serde::{Deserialize, Serialize};

use crate::kubectl::Kubectl;

/// What a record has as the engine of a run in a pod.
pub const ENGINE: &str = "kubernetes";

/// What the user says of the pods.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PodSettings {
    pub image: String,
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// This and `memory` are quantities, as Kubernetes takes them.
    pub cpu: String,
    pub memory: String,
    /// The cluster itself ends a pod after this long.
    pub deadline: Duration,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Cluster {
    pub(crate) kubectl: Kubectl,
    pub settings: PodSettings,
    /// The pods' user and group.
    pub(crate) ids: (u32, u32),
    /// Each file of runpen's binary: where the host has it, and its path in the run's folder.
    pub(crate) binary_files: Vec<(PathBuf, PathBuf)>,
    pub(crate) image_id: String,
    pub(crate) contents: ImageContents,
    /// The host's folder with copies of the image's shells.
    pub(crate) shells: PathBuf,
    /// Why the pods' network was not shown to be closed. `None` if it was.
    pub(crate) open_network: Option<String>,
}

impl Cluster {
    pub fn image(&self) -> Image {
        let identity = StoredImage {
            engine: ENGINE.into(),
            name: self.settings.image.clone(),
            id: self.image_id.clone(),
        };
        Image { identity, contents: self.contents.clone() }
    }

    pub fn network_gap(&self) -> Option<Gap> {
        let reason = self.open_network.as_ref()?;
        let message = format!(
            "the pod's network was not shown to be closed, so traffic may have gone past the proxy: {reason}"
        );
        Some(Gap::new(GapKind::Network, message).hint(
            "use a namespace in which you may make a NetworkPolicy, and a cluster that enforces it",
        ))
    }
}
