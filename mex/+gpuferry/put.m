function put(varargin)
    % PUT Add a copy of an array or a tree to the back of a queue.
    %   gpuferry.put(QUEUE, A) waits for room in the queue that QUEUE, a ticket or a name,
    %   stands for. The value stays when this process exits. A put that fails has put nothing.
    %   A closed queue gives gpuferry:closed.
    %
    %   gpuferry.put(QUEUE, A, OPTION, VALUE, ...) takes 'Route' and 'Space', as
    %   gpuferry.exportArray does, and:
    %     'Timeout'   Seconds, or a duration, to wait for room or for the name. Default: Inf.
    %
    %   Example:
    %     frames = gpuferry.newQueue;
    %     gpuferry.put(frames, struct('pixels', magic(4), 'angle', 30));
    %     gpuferry.release(frames);
    %
    %   See also gpuferry.newQueue, gpuferry.take, gpuferry.closeQueue.

    try
        pending = gpuferry.internal.gateway('put', varargin{:});
        if pending
            gpuferry.internal.resume(pending, 'put', varargin);
        end
    catch failure
        rethrow(gpuferry.internal.explainFailure(failure, 'put', varargin));
    end
end
