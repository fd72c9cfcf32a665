package cli

import (
	"bytes"
	"context"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// asCommand makes the test binary act as planeguard, so that tests see real exit codes and real pipes.
const asCommand = "PLANEGUARD_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(Run(os.Args))
	}
	os.Exit(m.Run())
}

type outcome struct {
	code           int
	stdout, stderr string
}

// runCommand captures the output as a script's $(...) does. It fails the test if the command does not end, or if it
// leaves behind a process that keeps the output open.
func runCommand(t *testing.T, kubeconfig string, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 25*time.Second)
	defer cancel()
	command := exec.CommandContext(ctx, os.Args[0], args...)
	command.Env = append(os.Environ(), asCommand+"=1", "KUBECONFIG="+kubeconfig, "KUBERNETES_SERVICE_HOST=")
	var stdout, stderr bytes.Buffer
	command.Stdout, command.Stderr = &stdout, &stderr
	ended := make(chan error, 1)
	go func() { ended <- command.Run() }() // Run also waits for both pipes to be closed.
	select {
	case err := <-ended:
		require.NotNil(t, command.ProcessState, "%v", err)
	case <-ctx.Done():
		t.Fatalf("%q did not end, or left its output open", args)
	}
	complaints := raceNotice.ReplaceAllString(stderr.String(), "")
	return outcome{code: command.ProcessState.ExitCode(), stdout: stdout.String(), stderr: complaints}
}

// raceNotice is what library-go logs at the start of any program that is built with the race detector.
var raceNotice = regexp.MustCompile(`.*\] Data race detection enabled\n`)

func TestAnEmptyNamespaceNeverWidensRights(t *testing.T) {
	for _, flag := range []string{"--guard-namespaces", "--pool-namespaces", "--guest-namespaces"} {
		for _, value := range []string{"", " ", "\n", ",", "a,,b", "a,"} {
			got := runCommand(t, os.DevNull, "manifests", "--image", "a", flag, value)
			require.Equal(t, 1, got.code, "%s %q", flag, value)
			require.Empty(t, got.stdout)
			require.Contains(t, got.stderr, flag+" has an empty name")
		}
	}
}

func TestNamespacesAreReadAsPeopleTypeThem(t *testing.T) {
	manifests := func(args ...string) outcome {
		return runCommand(t, os.DevNull, append([]string{"manifests", "--image", "a", "--guard-namespaces"}, args...)...)
	}
	want := manifests("one,two")
	require.Contains(t, want.stdout, "namespace: two")
	for _, args := range [][]string{{"one, two"}, {`"one","two"`}, {"one,two\r\n"}, {"two", "--guard-namespaces=one"}} {
		require.True(t, want == manifests(args...), "%q", args)
	}
	for _, args := range [][]string{{"one\ntwo"}, {"one two"}, {"one", "two"}} {
		got := manifests(args...)
		require.Empty(t, got.stdout, "%q", args)
		require.Contains(t, got.stderr, "commas", "%q", args)
	}
}

// Exit code 0 would be taken for a grant, and 1 for a refusal that is worth asking again.
func TestMistakenMaintenanceCommandIsUnknown(t *testing.T) {
	for want, args := range map[string][]string{
		"give begin, end, list, run or roll": {"begn", "m1"},
		"and not \"\"":                       {},
		"unknown flag":                       {"begin", "m1", "--ownr=a"},
		"name of one node":                   {"begin", "m1", "m2"},
		"was given \"\"":                     {"end", ""},
		"--owner is empty":                   {"begin", "m1", "--owner", " "},
		"--owner \"a\\x1b[2J\" must":         {"begin", "m1", "--owner", "a\x1b[2J"},
		"--reason has 257 characters":        {"begin", "m1", "--reason", strings.Repeat("é", 257)},
		"must not be negative":               {"begin", "m1", "--timeout=-1s"},
		"a command after --":                 {"run", "m1", "true"},
		"not found in $PATH":                 {"run", "m1", "--", "no-such-program"},
		"--name is required":                 {"roll", "--name", " ", "--", "true"},
		"--name \"a/b\"":                     {"roll", "--name", "a/b", "--", "true"},
		"and no argument before it":          {"roll", "--name", "a", "m1", "--", "true"},
		"need --drain":                       {"roll", "--name", "a", "--force", "--", "true"},
		"--selector \"a b\"":                 {"roll", "--name", "a", "-l", "a b", "--", "true"},
		"--skip needs the name":              {"roll", "--name", "a", "--skip", "m 1", "--", "true"},
		"no cluster is selected":             {"begin", "Node/M1\r\n", "--owner", "a\r\n"},
	} {
		got := runCommand(t, os.DevNull, append([]string{"maintenance"}, args...)...)
		require.Equal(t, 2, got.code, "%q", args)
		require.Contains(t, got.stderr, want)
	}
}

func TestTheUnitTakesNoTextThatMeansSomethingToSystemd(t *testing.T) {
	unit := runCommand(t, os.DevNull, "manifests", "systemd", "--program", " /opt/bin/planeguard\r\n", "--timeout", "10m").stdout
	require.Contains(t, unit, "\nExecStart=/opt/bin/planeguard reboot-unit --timeout=10m0s\nTimeoutStopSec=615\n")
	for _, flag := range []string{
		"--program=planeguard", "--program=/a b", "--program=/a\nExecStop=/b", "--program=/%h", "--program=/$A",
		"--timeout=0", "--timeout=26m",
	} {
		got := runCommand(t, os.DevNull, "manifests", "systemd", flag)
		name, _, _ := strings.Cut(flag, "=")
		require.Empty(t, got.stdout, flag)
		require.Contains(t, got.stderr, name)
	}
}
