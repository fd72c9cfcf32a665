package status

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/cli/connection"
)

const watchPeriod = time.Second

var (
	outputFormats = []string{"json", "yaml"}
	exitCodes     = map[Answer]int{Yes: 0, No: 1, Unknown: 2}
)

type options struct {
	reader
	output string
	watch  bool
	// nodes has every value of --can-drain, so that a second one cannot silently replace the first.
	nodes []string
	// shown is the last output, which a watch does not repeat.
	shown string
}

// NewCommand returns the command, which looks for the operator in the namespace unless a flag names another.
// It stores the exit code of its answer in exitCode.
func NewCommand(namespace string, exitCode *int) *cobra.Command {
	var o options
	command := &cobra.Command{
		Use:   "status",
		Short: "Show which nodes can be drained, which node serves each address, and what awaits cleanup",
		Example: "  planeguard status\n" +
			"  planeguard status --can-drain m1 --watch && kubectl drain m1 --ignore-daemonsets",
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) (err error) {
			if len(args) > 0 {
				return fmt.Errorf("unexpected argument %q: to ask about one node, use --can-drain NODE", args[0])
			}
			o.output = strings.ToLower(strings.TrimSpace(o.output))
			if o.output != "" && !slices.Contains(outputFormats, o.output) {
				return fmt.Errorf("--output %q: must be json or yaml, or be left out for tables", o.output)
			}
			defer connection.RelayStderr()()
			show := o.showReport
			if len(o.nodes) > 0 {
				show = o.showAnswer
			}
			*exitCode, err = show(command.Context())
			return err
		},
	}
	flags := command.Flags()
	flags.StringVarP(&o.output, "output", "o", "", "The output format: json or yaml. The default is tables.")
	flags.BoolVarP(&o.watch, "watch", "w", false, "Print again at each change. With --can-drain, end at the first yes.")
	flags.StringArrayVar(&o.nodes, "can-drain", nil,
		"Answer for this `NODE` alone, and exit with 0 for yes, 1 for no and 2 for unknown.")
	o.AddFlags(command, namespace)
	completeFormats := cobra.FixedCompletions(outputFormats, cobra.ShellCompDirectiveNoFileComp)
	cobra.CheckErr(command.RegisterFlagCompletionFunc("output", completeFormats))
	cobra.CheckErr(command.RegisterFlagCompletionFunc("can-drain", o.CompleteNodes))
	return command
}

func (o *options) showReport(ctx context.Context) (exitCode int, err error) {
	if err := o.Connect(); err != nil {
		return 1, err
	}
	for ; ; time.Sleep(watchPeriod) {
		report, err := o.readReport(ctx)
		switch {
		case o.PluginError() != nil:
			return exitCodes[Unknown], o.PluginError()
		case err != nil && o.shown == "":
			return 1, errors.New(o.Explain(err))
		case err != nil: // A watch outlasts the restart of an API server.
			report = Report{Operator: Operator{Problem: o.Explain(err)}}
		}
		if err := o.show(report); err != nil || !o.watch {
			return 0, err
		}
	}
}

// showAnswer turns any failure to find out into Unknown, so that a script can tell it from a no.
func (o *options) showAnswer(ctx context.Context) (exitCode int, err error) {
	given := strings.Join(o.nodes, ",")
	node, isName := connection.NodeName(given)
	err = o.Connect()
	if !isName {
		err = fmt.Errorf("--can-drain needs the name of one node, but was given %q", given)
	}
	if err != nil {
		return exitCodes[Unknown], o.show(Drain{Node: node, CanDrain: Unknown, Reason: err.Error()})
	}
	for ; ; time.Sleep(watchPeriod) {
		drain, err := o.readAnswer(ctx, node)
		if err != nil {
			drain = Drain{Node: node, CanDrain: Unknown, Reason: o.Explain(err)}
		}
		finished := !o.watch || drain.CanDrain == Yes || o.IsPermanent(err, node)
		if err := o.show(drain); err != nil || finished {
			return exitCodes[drain.CanDrain], err
		}
	}
}

// show prints a Report or a Drain, unless it is the same as the last one.
func (o *options) show(result interface{ Text(coloured bool) string }) (err error) {
	var data []byte
	var separator string // A watch prints this between two results.
	switch o.output {
	case "json":
		data, err = json.MarshalIndent(result, "", "    ")
		data = append(data, '\n')
	case "yaml":
		data, err = yaml.Marshal(result)
		separator = "---\n"
	default:
		coloured := term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
		data = []byte(result.Text(coloured))
		if len(o.nodes) == 0 {
			separator = "\n--- " + time.Now().Format(time.TimeOnly) + "\n"
		}
	}
	if err != nil || string(data) == o.shown {
		return err
	}
	if o.shown == "" {
		separator = ""
	}
	o.shown = string(data)
	_, err = fmt.Print(separator, o.shown)
	return err
}
