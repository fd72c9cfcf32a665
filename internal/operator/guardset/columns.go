package guardset

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/planeguard/planeguard/internal/controller/message"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/pkg/apis/planeguard/v1alpha1"
)

var turnWords = map[turn.Kind]string{
	turn.Lock: "locked", turn.Drain: "drained", turn.Rollout: "new guard", turn.Release: "released",
}

// columnsOf returns what kubectl get shows of the members. A node is healthy if it is so under every guard.
func columnsOf(guards []v1alpha1.GuardStatus) (healthy, out string) {
	absences := map[string]string{}
	for _, guard := range guards {
		for _, m := range guard.Members {
			absences[m.Node] = cmp.Or(absences[m.Node], absenceOf(m, guard.Locks))
		}
	}
	var absent []string
	for node, absence := range absences {
		if absence != "" {
			absent = append(absent, fmt.Sprintf("%s (%s)", node, absence))
		}
	}
	return fmt.Sprintf("%d/%d", len(absences)-len(absent), len(absences)), cmp.Or(message.List(absent), "none")
}

// absenceOf says in a word why the member is not in service, or returns "".
func absenceOf(m v1alpha1.MemberStatus, turns []v1alpha1.LockStatus) string {
	if m.Healthy {
		return ""
	}
	for _, t := range turns {
		if t.Node == m.Node && t.Phase == string(turn.Granted) {
			return turnWords[turn.Kind(t.Kind)]
		}
	}
	return strings.ToLower(m.State)
}
