package guard

import (
	"context"
	"fmt"

	"k8s.io/client-go/kubernetes"

	"github.com/planeguard/planeguard/internal/guard/report"
	"github.com/planeguard/planeguard/internal/guard/rule"
	"github.com/planeguard/planeguard/internal/guard/view"
)

// Verdict answers whether a member may be disrupted.
type Verdict struct {
	// Allowed is true if the others can do without the member.
	Allowed bool
	// Reason says why or why not, for people.
	Reason string
}

// MayDisrupt says whether the guard's member on the node may be restarted now. It asks the rule that answers drains and
// locks too, with what the API server has. Without a budget only a sole member may.
//
// Unlike [Reserve] it reserves nothing, so a drain can start right after a yes. Give it the controller's Config.
// Of that it needs Name, Namespace, and whatever decides on the members, their number, the policy, Agent and DropIn.
func MayDisrupt(ctx context.Context, client kubernetes.Interface, config Config, node string) (Verdict, error) {
	verdicts, err := MayDisruptEach(ctx, client, config)
	verdict, isMember := verdicts[node]
	if err == nil && !isMember {
		err = fmt.Errorf("node %q is not a member of guard %s", node, config.Name)
	}
	return verdict, err
}

// MayDisruptEach answers [MayDisrupt] for every member, by node name, from one reading. Each answer assumes that
// the other members are left alone.
func MayDisruptEach(ctx context.Context, client kubernetes.Interface, config Config) (map[string]Verdict, error) {
	if errs := append(config.validateIdentity(nil), config.validateMembership(nil)...); len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	settings := config.settings()
	snapshot, err := view.Fetch(ctx, client, settings)
	if err != nil {
		return nil, err
	}
	state := view.Stored(settings, snapshot)
	if state.Budget == nil && len(state.Members) == 1 && config.ExpectedMembers <= 1 { // No guard is wanted here.
		return map[string]Verdict{state.Members[0].Name: {Allowed: true, Reason: "it is the only member"}}, nil
	}
	words, seen := report.Subject{State: state, Turns: state.Record}, state.View(state.Record)
	verdicts := map[string]Verdict{}
	for _, m := range state.Members {
		verdict := rule.MayGo(seen, m.Name)
		verdicts[m.Name] = Verdict{Allowed: verdict.Allowed(), Reason: words.Explain(m.Name, verdict)}
	}
	return verdicts, nil
}
