package reconcile

import (
	"context"
	"slices"
	"time"

	"k8s.io/utils/clock"

	"github.com/planeguard/planeguard/internal/controller"
	"github.com/planeguard/planeguard/internal/guard/agents"
	"github.com/planeguard/planeguard/internal/guard/turn"
)

// NewController runs the three loops on the informers. It fills in the Options' Clock, ID, Observe, SetProbeURLs,
// Agents and WakeAgents.
func NewController(o Options, informers Informers, management *controller.ManagementReader) *controller.Loop {
	snapshot, triggers := informers.observe(o.Guard)
	caches := agents.Caches{Read: func() agents.Objects { return agents.Objects{} }}
	if o.Guard.Agent != nil {
		caches = agents.NewCaches(o.Guard, informers.AgentObjects)
	}
	triggers = management.Triggers(slices.Concat(triggers, caches.Inputs)...)

	main, holds := &Reconciler{}, &HoldReconciler{}
	loop := controller.NewLoop(controller.Options{
		Name: o.Guard.ControllerName(), Recorder: o.Recorder, Triggers: triggers, Sync: main.Sync,
	})
	holdLoop := loop.Beside(controller.Options{Name: "Hold", Triggers: triggers, Sync: holds.Sync})
	prober := &prober{loop: loop, stops: map[string]func(){}, changed: func() {
		holdLoop.Enqueue(controller.DefaultKey)
		loop.Enqueue(controller.DefaultKey)
	}}
	o.Recorder, o.Clock, o.ID, o.SetProbeURLs = loop.Recorder(), clock.RealClock{}, turn.NewID(), prober.setURLs
	o.Observe = func() (seen Observation, err error) {
		seen.Management, err = management.Read()
		seen.Snapshot, seen.Agent = snapshot(), caches.Read()
		seen.Probes = prober.results.Clone()
		return seen, err
	}
	if o.Guard.Agent != nil {
		o.Agents = agents.NewReconciler(o.Guard, o.Client, caches.Read)
		sync := func(ctx context.Context, key string) (time.Duration, error) {
			hadFailed := o.Agents.Err() != nil
			_, err := o.Agents.Sync(ctx, key)
			if hadFailed != (err != nil) { // It is the main loop that reports.
				loop.Enqueue(controller.DefaultKey)
			}
			return 0, err
		}
		agentsLoop := loop.Beside(controller.Options{
			Name: "Agents", Triggers: caches.Triggers, Sync: sync, Timeout: syncTimeout,
		})
		o.WakeAgents = func() { agentsLoop.Enqueue(controller.DefaultKey) }
	}
	main.Options, holds.Options = o, o
	return loop
}
