package v1alpha1

// Etcd says where a member's own etcd is. In its texts, $(NODE) stands for the Node's name and $(NODE_IP) for its
// address.
//
// +kubebuilder:validation:XValidation:rule="!has(self.external) || !self.external || !has(self.endpoint) && !has(self.hostCertificates)",message="external cannot be set with endpoint or hostCertificates"
type Etcd struct {
	// external says that etcd runs on no member, so that only the other operands are counted.
	External bool `json:"external,omitempty"`

	// endpoint is the URL of etcd on the member itself. With hostCertificates it is the client port, by default
	// https://127.0.0.1:2379. Without them it is a port that serves etcd's metrics to anyone.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="self.matches('^https?://[^/, ]+:[0-9]+/?$')",message="must be one URL with a port and no path, such as https://127.0.0.1:2379"
	Endpoint string `json:"endpoint,omitempty"`

	// hostCertificates lets the member agent list etcd's members. It then runs as root, with these three files
	// mounted read-only, and could read every Secret.
	HostCertificates *HostCertificates `json:"hostCertificates,omitempty"`
}

// HostCertificates are absolute paths of PEM files on each member.
type HostCertificates struct {
	// ca is the authority that signed etcd's certificate.
	// +required
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	CA string `json:"ca"`

	// cert is a client certificate that etcd accepts.
	// +required
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	Cert string `json:"cert"`

	// key is the key of cert.
	// +required
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:Pattern=`^/`
	Key string `json:"key"`
}

// EtcdStatus is etcd as its healthy members see it.
type EtcdStatus struct {
	// members are the voters and learners.
	// +listType=atomic
	Members []EtcdMemberStatus `json:"members,omitempty"`

	// alarms are those that etcd has raised, such as NOSPACE.
	// +listType=atomic
	Alarms []string `json:"alarms,omitempty"`
}

// EtcdMemberStatus is one voter or learner.
type EtcdMemberStatus struct {
	// id is in hexadecimal, as etcdctl prints it.
	// +required
	ID string `json:"id"`

	// name is known only with hostCertificates.
	Name string `json:"name,omitempty"`

	// node is the guard's member that it is known to run on.
	Node string `json:"node,omitempty"`

	// learner is true if it is known to have no vote.
	Learner bool `json:"learner,omitempty"`

	// leader is true if it leads.
	Leader bool `json:"leader,omitempty"`

	// down is true if it is known to have failed, or never to have started.
	Down bool `json:"down,omitempty"`
}
