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
				ObjectRef                                struct{ Name, Subresource string }
				ResponseStatus                           struct{ Code int }
				RequestReceivedTimestamp, StageTimestamp time.Time
			}
			// A power cut can leave half a line.
			if json.Unmarshal(line, &event) == nil && event.ResponseStatus.Code < http.StatusMultipleChoices && !bytes.Contains(line, []byte("dryRun")) {
				removals = append(removals, Removal{
					Pod: event.ObjectRef.Name, Evicted: event.ObjectRef.Subresource == "eviction", Asked: event.RequestReceivedTimestamp, Answered: event.StageTimestamp,
				})
			}
		}
	}
	return removals, nil
}
