package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
)

// Maintenance runs planeguard maintenance.
type Maintenance struct{ Program, Kubeconfig, Server string }

// Maintenance returns the command with an administrator's rights.
func (c *Cluster) Maintenance(planeguard string) Maintenance {
	return Maintenance{Program: planeguard, Kubeconfig: c.Kubeconfig, Server: c.Config.Host}
}

// Command returns the subcommand, not yet started.
func (m Maintenance) Command(ctx context.Context, args ...string) *exec.Cmd {
	flags := []string{"maintenance", args[0], "--kubeconfig", m.Kubeconfig, "--server", m.Server}
	return exec.CommandContext(ctx, m.Program, append(flags, args[1:]...)...)
}

// Exits runs the subcommand, and checks its exit code and that it prints each of the texts.
func (m Maintenance) Exits(ctx context.Context, code int, args string, texts ...string) error {
	command := m.Command(ctx, strings.Fields(args)...)
	out, _ := command.CombinedOutput() // The exit code says more.
	return Expect(command.ProcessState.ExitCode() == code && HasAll(string(out), texts...),
		"maintenance %s: want exit code %d and %q, have %s and:\n%s", args, code, texts, command.ProcessState, out)
}

// Lock is a row of maintenance list.
type Lock struct {
	// Kind is Lock, Drain, Rollout or Release. Releases that list only locks leave it empty.
	Kind                                   string
	Node, Owner, Reason, Phase, WaitingFor string
	GrantedAt                              time.Time
}

// Turns returns every row of maintenance list, in its order. A node can have several.
func (m Maintenance) Turns(ctx context.Context) ([]Lock, error) {
	out, err := m.Command(ctx, "list", "-o", "json").Output()
	if err != nil {
		return nil, fmt.Errorf("maintenance list: %w", err)
	}
	var all []Lock
	err = json.Unmarshal(out, &all)
	return all, err
}

// List returns the locks by node, and no other kind of turn. Of a node's several it returns the first that is held,
// or else the first request.
func (m Maintenance) List(ctx context.Context) (map[string]Lock, error) {
	all, err := m.Turns(ctx)
	locks := map[string]Lock{}
	for _, l := range all {
		earlier, exists := locks[l.Node]
		if (l.Kind == "Lock" || l.Kind == "") && (!exists || earlier.GrantedAt.IsZero() && !l.GrantedAt.IsZero()) {
			locks[l.Node] = l
		}
	}
	return locks, err
}

// RequireMaintenance requires Exits.
func (g Guard) RequireMaintenance(m Maintenance, code int, args string, texts ...string) {
	g.T.Helper()
	require.NoError(g.T, m.Exits(g.T.Context(), code, args, texts...))
}
