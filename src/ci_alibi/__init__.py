"""Alibi: did my pull request break this?"""
