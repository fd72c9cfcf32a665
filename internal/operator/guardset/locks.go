package guardset

import (
	"context"

	"github.com/planeguard/planeguard/internal/guard/config"
	"github.com/planeguard/planeguard/internal/guard/gate"
	"github.com/planeguard/planeguard/internal/guard/turn"
	"github.com/planeguard/planeguard/internal/kube"
)

// handOverLocks gives the maintenance locks of a guard that has stopped to the guards that take its place.
func (c *Controller) handOverLocks(ctx context.Context, leaving guardID, successors []guardID) error {
	if len(successors) == 0 {
		return nil
	}
	named := func(id guardID) config.Guard { return config.Guard{Name: id.Name, Namespace: id.Namespace} }
	record, err := turn.NewClient(c.deps.Kube, named(leaving)).List(ctx)
	held := kube.Filter(record, func(t turn.Turn) bool { return t.Kind() == turn.Lock && t.Held() })
	if len(held) == 0 {
		return kube.IgnoreNotFound(err, named(leaving).BudgetName())
	}
	for _, successor := range successors {
		if err := (gate.Writer{Guard: named(successor), Client: c.deps.Kube}).TakeOver(ctx, held); err != nil {
			return err
		}
	}
	return nil
}
