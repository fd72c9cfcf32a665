package main

import (
	"errors"
	"slices"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
	"k8s.io/cloud-provider/app"

	"github.com/planeguard/planeguard/internal/cli/cloudflags"
)

// The planeguard binary cannot link upstream's command, so this fails if that gains a flag or a controller that
// cloudflags.Check does not know.
func TestTheManifestsCommandKnowsEveryFlagAndController(t *testing.T) {
	base := []string{"--cloud-config=config.yaml"}
	require.NoError(t, cloudflags.Check(base))
	command, err := newCommand(nil)
	require.NoError(t, err)

	var unknown []string
	command.Flags().VisitAll(func(flag *pflag.Flag) {
		err := cloudflags.Check(append(slices.Clone(base), "--"+flag.Name))
		if _, isUnknown := errors.AsType[*pflag.NotExistError](err); isUnknown {
			unknown = append(unknown, flag.Name)
		}
	})
	require.Equal(t, []string{"version"}, unknown)

	for name := range app.DefaultInitFuncConstructors {
		require.NoError(t, cloudflags.Check(append(slices.Clone(base), "--controllers="+name)))
	}
	require.Empty(t, app.AllWebhooks)
}
