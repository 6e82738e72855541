Plan: free
