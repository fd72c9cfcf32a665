package kubeadm

import (
	"bytes"
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"
)

// Removal is the eviction or deletion that ended a guard pod of the guard named control-plane.
type Removal struct {
	Pod, User       string
	Evicted         bool
	Asked, Answered time.Time
	// Replaced is when the next pod of that name was asked for, or zero.
	Replaced time.Time
	// StoodIn is whether another pod of the guard was on the node, which a drain would have met instead.
	StoodIn bool
}

// auditEntry is one request in an API server's audit log.
type auditEntry struct {
	Verb                                     string
	User                                     struct{ Username string }
	ObjectRef                                struct{ Resource, Name, Subresource string }
	ResponseStatus                           struct{ Code int }
	RequestObject                            placement
	RequestReceivedTimestamp, StageTimestamp time.Time
}

// placement is a pod, or its binding.
type placement struct {
	Spec   struct{ NodeName string }
	Target struct{ Name string }
}

// creates includes a request that failed in the server, since etcd may have stored it all the same.
func (e auditEntry) creates() bool {
	code := e.ResponseStatus.Code
	return e.ObjectRef.Subresource == "" && (code == http.StatusCreated || e.Verb == "create" && code >= http.StatusInternalServerError)
}

func (e auditEntry) removes() bool {
	return (e.Verb == "delete" || e.ObjectRef.Subresource == "eviction") && e.ResponseStatus.Code < http.StatusMultipleChoices
}

// Removals reads the API servers' audit logs.
func (l *Lab) Removals() ([]Removal, error) {
	log, err := l.auditLog()
	return removalsIn(log), err
}

// removalsIn returns only the first removal of each pod: one that is terminating can always be evicted or deleted again.
// It leaves out the kubelet's, which only finishes what another has begun.
func removalsIn(log []byte) (removals []Removal) {
	var entries []auditEntry
	for line := range bytes.Lines(log) {
		var e auditEntry
		// A power cut can leave half a line.
		if json.Unmarshal(line, &e) == nil && e.ObjectRef.Resource == "pods" && !bytes.Contains(line, []byte("dryRun")) {
			entries = append(entries, e)
		}
	}
	slices.SortStableFunc(entries, func(a, b auditEntry) int { return a.StageTimestamp.Compare(b.StageTimestamp) })
	unreplaced, nodes := map[string]int{}, map[string]string{}
	for _, e := range entries {
		pod := e.ObjectRef.Name
		if e.ResponseStatus.Code == http.StatusCreated && (e.creates() || e.ObjectRef.Subresource == "binding") {
			nodes[pod] = cmp.Or(e.RequestObject.Spec.NodeName, e.RequestObject.Target.Name)
		}
		switch i, isRemoved := unreplaced[pod]; {
		case isRemoved && e.creates():
			removals[i].Replaced = e.RequestReceivedTimestamp
			delete(unreplaced, pod)
		case isRemoved && e.removes() && e.RequestReceivedTimestamp.Before(removals[i].Asked):
			// A webhook can answer one request by making another, which then ends first.
			removals[i].Asked = e.RequestReceivedTimestamp
		case !isRemoved && e.removes() && !strings.HasPrefix(e.User.Username, "system:node:"):
			unreplaced[pod] = len(removals)
			node := nodes[pod]
			delete(nodes, pod)
			removals = append(removals, Removal{
				Pod: pod, User: e.User.Username, Evicted: e.Verb != "delete", Asked: e.RequestReceivedTimestamp, Answered: e.StageTimestamp,
				StoodIn: node != "" && slices.Contains(slices.Collect(maps.Values(nodes)), node),
			})
		}
	}
	return removals
}

// RequestsBy counts a user's entries in the audit logs. assets/audit.yaml says which users have any.
func (l *Lab) RequestsBy(user string) (int, error) {
	log, err := l.auditLog()
	return bytes.Count(log, []byte(`"username":"`+user+`"`)), err
}

// auditLog joins the logs of all API servers.
func (l *Lab) auditLog() (all []byte, err error) {
	for _, n := range l.Nodes {
		log, err := os.ReadFile(n.disk("/var/log/audit/log"))
		if err != nil {
			return nil, err
		}
		all = append(append(all, log...), '\n')
	}
	return all, nil
}
