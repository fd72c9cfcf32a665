// Package eventlog is an event recorder for a controller that has no object to attach events to.
package eventlog

import (
	"context"
	"fmt"

	"github.com/openshift/library-go/pkg/operator/events"
	"k8s.io/klog/v2"
)

// New returns a recorder that logs one short line for each event. library-go's own prints a whole made-up Event.
func New(component string) events.Recorder { return recorder(component) }

type recorder string

func (r recorder) Event(reason, message string) {
	klog.InfoS(message, "component", string(r), "reason", reason)
}

func (r recorder) Warning(reason, message string) {
	klog.InfoS(message, "component", string(r), "reason", reason, "warning", true)
}

func (r recorder) Eventf(reason, format string, args ...any) {
	r.Event(reason, fmt.Sprintf(format, args...))
}

func (r recorder) Warningf(reason, format string, args ...any) {
	r.Warning(reason, fmt.Sprintf(format, args...))
}

func (r recorder) WithComponentSuffix(suffix string) events.Recorder {
	return r + "-" + recorder(suffix)
}

func (r recorder) ForComponent(name string) events.Recorder    { return recorder(name) }
func (r recorder) WithContext(context.Context) events.Recorder { return r }
func (r recorder) ComponentName() string                       { return string(r) }
func (r recorder) Shutdown()                                   {}
