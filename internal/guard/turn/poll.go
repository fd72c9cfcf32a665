package turn

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/planeguard/planeguard/internal/controller"
)

const (
	// The pause between two tries grows from the first to the second.
	firstPause, lastPause = 50 * time.Millisecond, time.Second
	// forbiddenTimeout outlasts the 403s of an API server that has just started.
	forbiddenTimeout = 10 * time.Second
)

type finalError struct{ error }

// Final makes [Poll] return the error at once, since no later try could succeed.
func Final(err error) error { return finalError{err} }

// Poll tries until it succeeds or the time is up, and returns the last error. API servers come and go during
// maintenance, so only a [Final] error or a lasting lack of rights ends it early. progress may be nil.
func Poll(ctx context.Context, limit func() time.Duration, progress func(string), try func() error) error {
	began := time.Now()
	permitted := began
	for pause := firstPause; ; pause = min(pause*5/4, lastPause) {
		err := try()
		if final, isFinal := errors.AsType[finalError](err); isFinal {
			return final.error
		}
		if !apierrors.IsForbidden(err) && !apierrors.IsUnauthorized(err) {
			permitted = time.Now()
		}
		if err == nil || time.Since(began) >= limit() || time.Since(permitted) > forbiddenTimeout {
			return err
		}
		// The controller usually answers within milliseconds.
		if progress != nil && ctx.Err() == nil && (!errors.Is(err, ErrNoAnswer) || pause == lastPause) {
			progress(err.Error())
		}
		if !controller.Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}
