package kubeadm

import (
	"bytes"
	"encoding/json"
	"net/http"
	"os"
	"time"
)

// Removal is a pod that the operator has evicted or deleted.
type Removal struct {
	Pod             string
	Evicted         bool
	Asked, Answered time.Time
}

// Removals reads the API servers' audit logs.
func (l *Lab) Removals() (removals []Removal, err error) {
	for _, n := range l.Nodes {
		log, err := os.ReadFile(n.disk("/var/log/audit/log"))
		if err != nil {
			return nil, err
		}
		for line := range bytes.Lines(log) {
			var event struct {
				Verb                                     string
				ObjectRef                                struct{ Resource, Name, Subresource string }
				ResponseStatus                           struct{ Code int }
				RequestReceivedTimestamp, StageTimestamp time.Time
			}
			// A power cut can leave half a line.
			if json.Unmarshal(line, &event) == nil && event.Verb != "get" && event.ObjectRef.Resource == "pods" && event.ResponseStatus.Code < http.StatusMultipleChoices && !bytes.Contains(line, []byte("dryRun")) {
				removals = append(removals, Removal{
					Pod: event.ObjectRef.Name, Evicted: event.ObjectRef.Subresource == "eviction", Asked: event.RequestReceivedTimestamp, Answered: event.StageTimestamp,
				})
			}
		}
	}
	return removals, nil
}

// RequestsBy counts a user's entries in the audit logs. assets/audit.yaml says which users have any.
func (l *Lab) RequestsBy(user string) (count int, err error) {
	for _, n := range l.Nodes {
		log, err := os.ReadFile(n.disk("/var/log/audit/log"))
		if err != nil {
			return 0, err
		}
		count += bytes.Count(log, []byte(`"username":"`+user+`"`))
	}
	return count, nil
}
