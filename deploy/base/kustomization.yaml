# The same install as `planeguard manifests`. Name your image in an overlay:
#
#   images:
#   - {name: planeguard, newName: example.com/planeguard, newTag: v1}
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- planeguard.yaml
