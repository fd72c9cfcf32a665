package cli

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
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/yaml"

	"github.com/planeguard/planeguard/internal/cli/status"
)

const (
	// lookTimeout bounds one look at the cluster, so that a script never hangs on a dead API server.
	lookTimeout = 30 * time.Second
	watchPeriod = time.Second
)

var (
	outputFormats = []string{"json", "yaml"}
	exitCodes     = map[status.Answer]int{status.Yes: 0, status.No: 1, status.Unknown: 2}
)

type statusOptions struct {
	connection
	output, node string
	watch        bool
	// shown is the last output, which a watch does not repeat.
	shown string
}

// statusCommand stores the exit code of --can-drain.
func statusCommand(exitCode *int) *cobra.Command {
	var o statusOptions
	command := &cobra.Command{
		Use:   "status",
		Short: "Show which nodes can be drained, who holds each address, and what awaits cleanup",
		Example: "  planeguard status\n" +
			"  planeguard status --can-drain m1 --watch && kubectl drain m1 --ignore-daemonsets --force",
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, _ []string) (err error) {
			if o.output = strings.ToLower(strings.TrimSpace(o.output)); o.output != "" && !slices.Contains(outputFormats, o.output) {
				return fmt.Errorf("--output %q: must be json or yaml", o.output)
			}
			if !command.Flags().Changed("can-drain") {
				return o.showReport(command)
			}
			answer, err := o.showAnswer(command)
			*exitCode = exitCodes[answer]
			return err
		},
	}
	flags := command.Flags()
	flags.StringVarP(&o.output, "output", "o", "", "The output format: json or yaml. The default is tables.")
	flags.BoolVarP(&o.watch, "watch", "w", false, "Print again at each change. With --can-drain, end at the first yes.")
	flags.StringVar(&o.node, "can-drain", "", "Answer for this node alone, and exit with 0 for yes, 1 for no and 2 for unknown.")
	o.addFlags(command)
	cobra.CheckErr(errors.Join(
		command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(outputFormats, cobra.ShellCompDirectiveNoFileComp)),
		command.RegisterFlagCompletionFunc("can-drain", o.completeNodes),
	))
	return command
}

func (o *statusOptions) showReport(command *cobra.Command) error {
	reader, err := o.reader()
	if err != nil {
		return err
	}
	return o.follow(command, func(ctx context.Context) (result, bool, error) {
		report, err := reader.Read(ctx)
		if err != nil && o.shown != "" { // A watch outlasts the restart of an API server.
			return status.Report{Operator: status.Operator{Problem: err.Error()}}, false, nil
		}
		return report, false, err
	})
}

// showAnswer turns any failure to find out into Unknown, so that a script can tell it from a no.
func (o *statusOptions) showAnswer(command *cobra.Command) (status.Answer, error) {
	node := strings.ToLower(strings.TrimPrefix(strings.TrimSpace(o.node), "node/"))
	unknown := func(err error) status.Drain {
		return status.Drain{Node: node, CanDrain: status.Unknown, Reason: err.Error()}
	}
	reader, err := o.reader()
	if node == "" {
		err = errors.New("--can-drain needs the name of a node")
	}
	if err != nil {
		return status.Unknown, o.show(command, unknown(err))
	}
	answer := status.Unknown
	err = o.follow(command, func(ctx context.Context) (result, bool, error) {
		drain, err := reader.CanDrain(ctx, node)
		if err != nil {
			drain = unknown(err)
		}
		answer = drain.CanDrain
		hopeless := apierrors.IsNotFound(err) || apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err)
		return drain, hopeless || answer == status.Yes, nil
	})
	return answer, err
}

type result interface{ Text(coloured bool) string }

// follow shows the result of one look, or with --watch of each look until the last.
func (o *statusOptions) follow(command *cobra.Command, look func(context.Context) (r result, last bool, err error)) error {
	for ; ; time.Sleep(watchPeriod) {
		ctx, cancel := context.WithTimeout(command.Context(), lookTimeout)
		r, last, err := look(ctx)
		cancel()
		if err != nil {
			return err
		}
		if err := o.show(command, r); err != nil || last || !o.watch {
			return err
		}
	}
}

func (o *statusOptions) show(command *cobra.Command, r result) error {
	text, separator, err := o.format(r)
	if err != nil || text == o.shown {
		return err
	}
	if o.shown == "" {
		separator = ""
	}
	o.shown = text
	_, err = fmt.Fprint(command.OutOrStdout(), separator, text)
	return err
}

// format also returns what a watch prints between two results.
func (o *statusOptions) format(r result) (text, separator string, err error) {
	switch o.output {
	case "json":
		data, err := json.MarshalIndent(r, "", "    ")
		return string(data) + "\n", "", err
	case "yaml":
		data, err := yaml.Marshal(r)
		return string(data), "---\n", err
	}
	if o.node == "" {
		separator = "\n--- " + time.Now().Format(time.TimeOnly) + "\n"
	}
	return r.Text(term.IsTerminal(int(os.Stdout.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"), separator, nil
}
