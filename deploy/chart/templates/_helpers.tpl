{{/*
planeguard.file gives the objects of a file as {"items": [...]}. make generate writes those files with planeguard
manifests, so that the chart has no second copy of any object.
*/}}
{{- define "planeguard.file" -}}
{{- $items := list -}}
{{- range splitList "\n---\n" (print "\n" (.root.Files.Get (print "files/" .name))) -}}
  {{- with fromYaml . -}}{{- $items = append $items . -}}{{- end -}}
{{- end -}}
{{- dict "items" $items | toJson -}}
{{- end -}}

{{/* planeguard.object gives the install's only object of a kind. */}}
{{- define "planeguard.object" -}}
{{- range (include "planeguard.file" (dict "root" .root "name" "planeguard.yaml") | fromJson).items -}}
  {{- if eq .kind $.kind -}}{{- toJson . -}}{{- end -}}
{{- end -}}
{{- end -}}

{{/* planeguard.deployment gives the operator's, with the values applied. */}}
{{- define "planeguard.deployment" -}}
{{- $deployment := include "planeguard.object" (dict "root" . "kind" "Deployment") | fromJson -}}
{{- $pod := $deployment.spec.template.spec -}}
{{- $container := first $pod.containers -}}
{{- $_ := set $container "image" (required "image is required, as in --set image=example.com/planeguard:v1" .Values.image) -}}
{{- $_ = mergeOverwrite $container.resources (.Values.resources | default dict) -}}
{{- $_ = set $pod "tolerations" (concat $pod.tolerations (.Values.tolerations | default list)) -}}
{{- range .Values.imagePullSecrets -}}
  {{- $_ = set $pod "imagePullSecrets" $.Values.imagePullSecrets -}}
  {{- $_ = set $container "args" (append ($container.args | default list) (print "--image-pull-secrets=" .name)) -}}
{{- end -}}
{{- toJson $deployment -}}
{{- end -}}

{{/*
planeguard.job is a hook that runs planeguard with these args, as the operator is run. An object, if given, becomes the
file /etc/planeguard/object. It goes through an annotation, where Kubernetes leaves $(NAME) as it is.
*/}}
{{- define "planeguard.job" -}}
{{- $pod := (include "planeguard.deployment" .root | fromJson).spec.template.spec -}}
{{- $operator := first $pod.containers -}}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .name }}
  namespace: {{ .root.Release.Namespace }}
  annotations:
    helm.sh/hook: {{ .events }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-failed
spec:
  backoffLimit: 0
  template:
    metadata:
      annotations:
        openshift.io/required-scc: restricted-v2
        planeguard.dev/object: {{ .object | default dict | toJson | quote }}
    spec:
      {{- pick $pod "imagePullSecrets" "securityContext" "tolerations" | toYaml | nindent 6 }}
      {{- /* The operator's nodes have the image. They are not required, since OpenShift's default node selector may apply. */}}
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 100
            preference: {{ first $pod.affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms | toJson }}
      serviceAccountName: planeguard-helm
      restartPolicy: Never
      containers:
      - {{- pick $operator "image" "imagePullPolicy" "resources" "securityContext" "terminationMessagePolicy" | toYaml | nindent 8 }}
        name: planeguard
        command: [/usr/bin/planeguard]
        args: {{ toJson .args }}
        volumeMounts:
        - {name: object, mountPath: /etc/planeguard, readOnly: true}
      volumes:
      - name: object
        downwardAPI:
          items:
          - path: object
            fieldRef: {fieldPath: "metadata.annotations['planeguard.dev/object']"}
{{- end -}}
