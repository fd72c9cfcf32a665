package conditions

import (
	"fmt"

	operatorv1 "github.com/openshift/api/operator/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
)

// Notes gathers the lines of one condition. The first gives the reason.
type Notes struct {
	Reason string
	Lines  []string
}

// Add notes one line, which may hold text from elsewhere.
func (n *Notes) Add(reason, line string) {
	if n.Reason == "" {
		n.Reason = reason
	}
	n.Lines = append(n.Lines, message.Clip(line))
}

// Addf is Add with a format.
func (n *Notes) Addf(reason, format string, args ...any) {
	n.Add(reason, fmt.Sprintf(format, args...))
}

// Include adds all the lines of other.
func (n *Notes) Include(other Notes) {
	for _, line := range other.Lines {
		n.Add(other.Reason, line)
	}
}

// Empty reports whether nothing was noted.
func (n *Notes) Empty() bool { return len(n.Lines) == 0 }

// Condition has the healthy status if nothing was noted, and the other if anything was.
func (n *Notes) Condition(conditionType string, healthy bool, allIsWell string) operatorv1.OperatorCondition {
	if n.Empty() {
		return New(conditionType, healthy, AsExpected, allIsWell)
	}
	return New(conditionType, !healthy, n.Reason, message.Lines(n.Lines))
}
