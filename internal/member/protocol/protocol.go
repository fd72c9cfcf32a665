// Package protocol is what the guard controller and the member agents tell each other. Each direction is one
// ConfigMap, with a key for each node: the controller writes a [Config] there, and the agent a [Report]. check.go has
// what the check at eviction adds to that.
//
// An agent may be a release older or newer than the controller, so fields are only ever added.
package protocol

import (
	"encoding/json"
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/planeguard/planeguard/internal/kube"
)

// These operands are more to the agent than a URL to check.
const (
	Etcd      = "etcd"
	APIServer = "kube-apiserver"
)

// HealthPath passes while every operand of the member does. LivePath passes while the agent runs.
const (
	HealthPath = "/healthz"
	LivePath   = "/livez"
)

// Config is what one member's agent is to do.
type Config struct {
	Operands []Operand `json:"operands"`
	// Ping asks the agent to show that it is alive. It checks every operand again, and then repeats this text.
	Ping string `json:"ping,omitempty"`
	// Check asks for the same before a turn is granted. It is a field of its own because a member is not taken for
	// down while it has yet to answer.
	Check string `json:"check,omitempty"`
	// EtcdID is the controller's own record of which etcd member runs here. It outlasts that member and the agent.
	EtcdID string `json:"etcdID,omitempty"`
	// Members are all those of the guard, this one too.
	Members []Member `json:"members,omitempty"`
	// Webhook changes whenever the webhook's configuration does, and is "" while there is none. The agent then tests
	// whether its own API server calls it.
	Webhook string `json:"webhook,omitempty"`
	// Draining is set while a drain has taken the member's guard or waits to. The agent then binds the member's
	// placeholder to the node as soon as the member may not go.
	Draining bool `json:"draining,omitempty"`
	// Policy is the same for every member.
	Policy Policy `json:"policy,omitzero"`
	// Starts has an entry for each operand that has a pod.
	Starts map[string]Start `json:"starts,omitempty"`
}

// Policy is what the rule needs of the guard's settings.
type Policy struct {
	// Floor is how many members must stay, however few Nodes are left.
	Floor int `json:"floor,omitempty"`
	// MayLoseQuorum is whether the administrator has said that the cluster is too small to keep one.
	MayLoseQuorum bool `json:"mayLoseQuorum,omitempty"`
	// EtcdNotExternal has the members that run etcd, although the settings say that none does.
	EtcdNotExternal []string `json:"etcdNotExternal,omitempty"`
}

// Member is what the check at eviction needs to know of a member.
type Member struct {
	Node string `json:"node"`
	// Guard is the name of its guard pod.
	Guard string `json:"guard"`
	// HasAgent is always set. While an upgrade lasts, an older agent would otherwise not check the member.
	HasAgent bool `json:"hasAgent,omitempty"`
	// APIServer is the host:port of the API server on that node, or "" if others cannot reach one. Through it an agent
	// can also report when its own is down.
	APIServer string `json:"apiServer,omitempty"`
}

// Operand is one program to check.
type Operand struct {
	Name string `json:"name"`
	// URLs are where it may listen on this node, the likeliest first. Those of etcd have no path.
	URLs []string `json:"urls"`
	// ClientURLs and PeerURLs are where etcd may serve those two certificates.
	ClientURLs []string `json:"clientURLs,omitempty"`
	PeerURLs   []string `json:"peerURLs,omitempty"`
	// Optional is set while the operand is only looked for. It is reported, and has no bearing on HealthPath.
	Optional bool `json:"optional,omitempty"`
	// FromPod is the controller's own record that URLs were read from the operand's pod.
	FromPod bool `json:"fromPod,omitempty"`
}

// Find returns the operand of this name, or the zero value.
func (c Config) Find(name string) Operand {
	return kube.Find(c.Operands, func(operand Operand) bool { return operand.Name == name })
}

// Report is what an agent has found. It stays the same for as long as the member does.
type Report struct {
	// Pod is the agent's.
	Pod types.UID `json:"pod"`
	// Ping and Check repeat those of the Config, once every operand has been checked under it.
	Ping  string `json:"ping,omitempty"`
	Check string `json:"check,omitempty"`
	// Failures has an entry for each operand. It is "" if the operand is healthy.
	Failures map[string]string `json:"failures"`
	// Etcd is what this node's etcd last said, and nil if it has never answered.
	Etcd *EtcdCluster `json:"etcd,omitempty"`
	// EndpointFailure is why the configured endpoint of etcd could not be read.
	EndpointFailure string `json:"endpointFailure,omitempty"`
	// WebhookCalled is whether the API server on this node has called the agent's webhook when that was last tested.
	// WebhookFailure is why it has not. Neither is set before the first test.
	WebhookCalled  bool   `json:"webhookCalled,omitempty"`
	WebhookFailure string `json:"webhookFailure,omitempty"`
	// Certificates is sorted by name.
	Certificates []Certificate `json:"certificates,omitempty"`
	// CareFailures says why the last attempt at a kind of care has failed.
	CareFailures map[Care]string `json:"careFailures,omitempty"`
	// RebootUnit is set while that unit runs on the node.
	RebootUnit *RebootUnit `json:"rebootUnit,omitempty"`
}

// EtcdCluster is etcd as one of its members sees it.
type EtcdCluster struct {
	// LocalID is that member's ID, in hexadecimal, as etcdctl prints it.
	LocalID string `json:"localID"`
	// Members is sorted by ID.
	Members []EtcdMember `json:"members"`
	// Complete is false if Members lacks those that are down, as the metrics of etcd 3.5 do.
	Complete bool `json:"complete"`
	// Alarms are names such as NOSPACE.
	Alarms []string `json:"alarms,omitempty"`
	// Database is that of the member that was read.
	Database Database `json:"database,omitzero"`
}

// LocalIsLeader reports whether the member that was read leads the cluster, which may be nil.
func (c *EtcdCluster) LocalIsLeader() bool {
	return c != nil && kube.Find(c.Members, func(e EtcdMember) bool { return e.ID == c.LocalID }).Leader
}

// MustBeReadAgain reports whether a check cannot go by this reading, which may be nil. The leader is the first to know
// of a new voter, and a member that was disconnected may have its vote back.
func (c *EtcdCluster) MustBeReadAgain() bool {
	isDisconnected := func(e EtcdMember) bool { return e.Connection == Disconnected }
	return c.LocalIsLeader() || c != nil && slices.ContainsFunc(c.Members, isDisconnected)
}

// EtcdMember is a voter or a learner. Metrics tell of another member only its ID and Connection.
type EtcdMember struct {
	ID   string `json:"id"`
	Name string `json:"name,omitempty"`
	// PeerHost is the host of its first peer URL.
	PeerHost   string     `json:"peerHost,omitempty"`
	Learner    bool       `json:"learner,omitempty"`
	Leader     bool       `json:"leader,omitempty"`
	Connection Connection `json:"connection,omitempty"`
}

// Connection says whether one etcd member hears from another. It is "" if that is not known.
type Connection string

// The known states of a connection.
const (
	Connected    Connection = "Connected"
	Disconnected Connection = "Disconnected"
)

// Decode returns nil unless the text is a T.
func Decode[T Config | Report | Pings | EtcdCluster](text string) *T {
	var decoded *T
	if json.Unmarshal([]byte(text), &decoded) != nil {
		return nil
	}
	return decoded
}
