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

// Lock is an entry of maintenance list.
type Lock struct {
	Node, Owner, Phase, WaitingFor string
	GrantedAt                      time.Time
}

// List returns the locks by node.
func (m Maintenance) List(ctx context.Context) (map[string]Lock, error) {
	out, err := m.Command(ctx, "list", "-o", "json").Output()
	if err != nil {
		return nil, fmt.Errorf("maintenance list: %w", err)
	}
	var all []Lock
	err = json.Unmarshal(out, &all)
	locks := map[string]Lock{}
	for _, l := range all {
		locks[l.Node] = l
	}
	return locks, err
}

// RequireMaintenance requires Exits.
func (g Guard) RequireMaintenance(m Maintenance, code int, args string, texts ...string) {
	g.T.Helper()
	require.NoError(g.T, m.Exits(g.T.Context(), code, args, texts...))
}
