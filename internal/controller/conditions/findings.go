package conditions

import (
	"fmt"

	operatorv1 "github.com/openshift/api/operator/v1"

	"github.com/planeguard/planeguard/internal/controller/message"
)

// Reason is the cause of a condition or an event, in a word that programs may rely on.
type Reason string

// Finding is something that an administrator should know. The zero value means that nothing was found.
type Finding struct {
	Reason Reason
	// Message says what is wrong, where, and what to do. It is for people, and no code reads it back.
	Message string
}

// Found returns a Finding whose message is one bounded line, so its arguments may hold text from elsewhere.
func Found(reason Reason, format string, args ...any) Finding {
	return Finding{Reason: reason, Message: message.Clip(fmt.Sprintf(format, args...))}
}

// Error lets a Finding be returned as an error, and be found again with errors.AsType.
func (f Finding) Error() string { return f.Message }

// Findings are what one condition reports. The first gives the reason.
type Findings []Finding

// Add appends the result of [Found].
func (f *Findings) Add(reason Reason, format string, args ...any) {
	*f = append(*f, Found(reason, format, args...))
}

// Condition has the healthy status and the message allIsWell if nothing was found, and otherwise the other status.
func (f Findings) Condition(conditionType string, healthy bool, allIsWell string) operatorv1.OperatorCondition {
	if len(f) == 0 {
		return New(conditionType, healthy, AsExpected, allIsWell)
	}
	var lines []string
	for _, finding := range f {
		lines = append(lines, finding.Message)
	}
	return New(conditionType, !healthy, string(f[0].Reason), message.Lines(lines))
}
