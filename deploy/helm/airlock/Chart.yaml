apiVersion: v2
name: airlock
description: A virtual machine for each agent, behind the APIs of SPACE and E2B
type: application
version: 0.1.0
appVersion: 0.1.0
# For securityContext.appArmorProfile.
kubeVersion: ">=1.30.0-0"
