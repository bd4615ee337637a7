function ticket = exportArray(varargin)
    % EXPORTARRAY Make a copy of an array or a tree available to other processes.
    %   TICKET = gpuferry.exportArray(A) exports A, a numeric or logical array or a gpuArray.
    %   TICKET is a short char vector that any of your processes on this machine can use as a
    %   key. The export never changes, and it outlives this process.
    %
    %   A can also be a tree: a struct, cell, containers.Map, dictionary or Learnables table,
    %   nested in any way, that holds arrays, sparse arrays, dlarrays and text. Any of those
    %   can go alone too. A tree is one export, and is much faster than one for each array.
    %
    %   TICKET = gpuferry.exportArray(A, OPTION, VALUE, ...) takes these options:
    %     'Name'      A key of your choice. An earlier export of that name is released.
    %     'Replace'   If false, a name that is in use gives gpuferry:exists. Default: true.
    %     'Lifetime'  When the export ends if nobody releases it:
    %                 'process'  with this process
    %                 'space'    10 minutes after the last process leaves (the default)
    %                 'kept'     never (the default with a name)
    %     'Route'     The routes to prepare for. 'host' keeps a gpuArray's copy in host
    %                 memory; a list without 'host' keeps even a small one on the GPU.
    %     'Space'     The space to use. Default: GPUFERRY_SPACE, else 'default'.
    %
    %   Example:
    %     ticket = gpuferry.exportArray(magic(4), 'Name', 'weights');
    %     W = gpuferry.importArray('weights');  % in any process
    %     results = gpuferry.exportArray(struct('loss', 0.25, 'grad', {{W, 2 * W}}));
    %     gpuferry.release({ticket, results});
    %
    %   See also gpuferry.importArray, gpuferry.sum, gpuferry.release.

    try
        [pending, ticket] = gpuferry.internal.gateway('exportArray', varargin{:});
        if pending
            ticket = gpuferry.internal.resume(pending, 'exportArray', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'exportArray', varargin));
    end
end
