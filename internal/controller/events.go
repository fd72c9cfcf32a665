package controller

import (
	"context"
	"fmt"

	"github.com/openshift/library-go/pkg/operator/events"
	"k8s.io/klog/v2"
)

// NewLoggingRecorder returns a recorder for a controller that has no object to attach events to. It logs one short
// line for each event, where that of library-go prints a whole made-up Event.
func NewLoggingRecorder(component string) events.Recorder { return loggingRecorder(component) }

type loggingRecorder string

func (r loggingRecorder) Event(reason, message string) {
	klog.InfoS(message, "component", string(r), "reason", reason)
}

func (r loggingRecorder) Warning(reason, message string) {
	klog.InfoS(message, "component", string(r), "reason", reason, "warning", true)
}

func (r loggingRecorder) Eventf(reason, format string, args ...any) {
	r.Event(reason, fmt.Sprintf(format, args...))
}

func (r loggingRecorder) Warningf(reason, format string, args ...any) {
	r.Warning(reason, fmt.Sprintf(format, args...))
}

func (r loggingRecorder) WithComponentSuffix(string) events.Recorder  { return r }
func (r loggingRecorder) ForComponent(name string) events.Recorder    { return loggingRecorder(name) }
func (r loggingRecorder) WithContext(context.Context) events.Recorder { return r }
func (r loggingRecorder) ComponentName() string                       { return string(r) }
func (r loggingRecorder) Shutdown()                                   {}
