# docs/guides/kubernetes.md explains the choices. values.schema.json refuses keys that are not here.

# No registry has the image: build it with scripts/image, and push it to your own.
image:
  repository: airlock
  tag: "" # Empty: the chart's appVersion.
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# kvm: the server refuses to serve without KVM and the full jail.
# emulation: runs on any x86-64 node, slowly, and is NO security boundary.
accel: kvm

kvm:
  # A device plugin's name for /dev/kvm, such as devices.kubevirt.io/kvm. Without one, only a
  # privileged container may open the device, so the pod is privileged.
  resource: ""

# false runs the server as an ordinary user with no capabilities. VMs then have no jail and no
# network. It needs accel: emulation.
jail: true

token:
  # A Secret whose key "token" holds an operator's token. Empty: the chart makes one.
  existingSecret: ""

tls:
  # A Secret of type kubernetes.io/tls. Empty: the chart makes a certificate and its authority.
  existingSecret: ""
  # true turns TLS off, so that tokens cross the pod network in the clear. It is for a network that
  # a service mesh encrypts.
  plainHttp: false

# Each node's data directory. Kubernetes does not let these change after the installation.
persistence:
  size: 100Gi
  storageClass: "" # Empty: the cluster's default.

cluster:
  enabled: false
  nodes: 3
  takeover: manual # Or auto.
  leaseSeconds: 30
  # A Secret whose key "keys" is the --encryption-key-file. Only a cluster that Airlock 0.1.0 has
  # founded starts without one.
  encryptionSecret: ""
  etcd:
    urls: []
    # A Secret with ca.crt, tls.crt and tls.key.
    existingSecret: ""
  objectStore:
    bucket: "" # s3://BUCKET or s3://BUCKET/PREFIX
    url: "" # The endpoint, if it is not AWS's.
    region: ""
    # A Secret with AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY. Empty: the pod's role.
    existingSecret: ""

# A pod's end kills its VMs. Its grace period is the sum of these two.
shutdown:
  drainSeconds: 600 # For moving sandboxes to other nodes. It counts only in a cluster.
  suspendSeconds: 300 # For writing the memory of those that are left to the volume.

# Further flags of `airlock serve`, such as {warm: 4, keep-output: 30d}.
settings: {}
# Further variables, as in a pod. Give flags that hold secrets here, such as AIRLOCK_EGRESS_PROXY.
env: []

service:
  type: ClusterIP
  annotations: {}

# VMs count toward these. A memory limit also becomes the server's budget for VMs.
resources:
  requests:
    cpu: 500m
    memory: 1Gi

serviceAccountName: "" # One of your own, as for IRSA or Pod Identity.
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {} # Empty: a cluster's pods prefer hosts of their own.
