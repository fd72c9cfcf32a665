package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Etcd says where a member's own etcd is. In its texts, $(NODE) stands for the Node's name and $(NODE_IP) for its
// address.
//
// +kubebuilder:validation:XValidation:rule="!has(self.external) || !self.external || !has(self.endpoint) && !has(self.hostCertificates)",message="external cannot be set with endpoint or hostCertificates"
// +kubebuilder:validation:XValidation:rule="!has(self.external) || !self.external || !has(self.care) || size(self.care) == 0",message="external cannot be set with care"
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

	// care is what the member agents do unattended. It needs hostCertificates, which then default to the preset's own.
	// +listType=set
	// +kubebuilder:validation:MaxItems=3
	Care []EtcdCare `json:"care,omitempty"`
}

// EtcdCare is one kind of work on etcd.
// +kubebuilder:validation:Enum=Defragment;RemoveStaleMembers;RecoverSpace
type EtcdCare string

const (
	// CareDefragment defragments each member that has much to gain, in its turn.
	CareDefragment EtcdCare = "Defragment"
	// CareRemoveStaleMembers removes a member that has no Node, once every voter has lost it for five minutes.
	CareRemoveStaleMembers EtcdCare = "RemoveStaleMembers"
	// CareRecoverSpace ends the alarm NOSPACE.
	CareRecoverSpace EtcdCare = "RecoverSpace"
)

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

	// sizeBytes is the size of its database's file, to within a hundredth of the quota.
	SizeBytes int64 `json:"sizeBytes,omitempty"`

	// inUseBytes is what a defragmentation would leave of that.
	InUseBytes int64 `json:"inUseBytes,omitempty"`

	// quotaBytes is the size at which etcd takes no more writes.
	QuotaBytes int64 `json:"quotaBytes,omitempty"`
}

// CertificateStatus says when one of a member's certificates expires.
type CertificateStatus struct {
	// node is the member's name.
	// +required
	Node string `json:"node"`

	// name is that of the operand that serves the certificate, or such as etcd-peer or ca.
	// +required
	Name string `json:"name"`

	// notAfter is when it expires.
	// +required
	NotAfter metav1.Time `json:"notAfter"`

	// awaitsRestart is true if name is an operand which has not restarted since its certificates were renewed. notAfter
	// is then that of the old ones.
	AwaitsRestart bool `json:"awaitsRestart,omitempty"`
}
